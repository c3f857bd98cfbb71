//! Finds the checkpoint to restart from, and has every rank read its part.

use std::path::Path;

use super::Checkpoint;
use super::directory::{self, Name, read_manifest, warn};
use super::registry::{Held, Slot};
use super::snapshot::Coders;
use crate::comm::Comm;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// Where a run resumes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restart {
    /// The checkpoint's name in the directory.
    pub name: String,
    pub step: i64,
    pub time: f64,
    /// How many ranks wrote it.
    pub ranks: usize,
    /// What is wrong with each later checkpoint.
    pub skipped: Vec<Error>,
}

pub struct Search<'a> {
    pub world: &'a Comm,
    pub directory: &'a Path,
    pub coders: &'a mut Coders,
    pub slots: &'a [Slot],
    pub held: &'a [Held<'a, 'a>],
    pub damaged: Vec<Name>,
    pub restored: Option<Name>,
}

impl Search<'_> {
    /// Collective. Rank 0's `wanted` holds for all.
    ///
    /// # Safety
    /// The held cells must be writable.
    pub unsafe fn run(&mut self, wanted: Option<&str>) -> Result<Option<(Checkpoint, Restart)>> {
        let candidates = if self.world.is_root() { candidates(self.directory, wanted) } else { Ok(Vec::new()) };
        let (mut candidates, mut skipped) = (self.world.agree(candidates)?.into_iter(), Vec::new());
        while let Some(name) = self.world.on_root(|| Ok(candidates.next()))? {
            match unsafe { self.load(name) } {
                Ok(checkpoint) => {
                    self.restored = Some(name);
                    for error in skipped.iter().filter(|_| self.world.is_root()) {
                        warn(format_args!("restarting from {name}, because a later checkpoint is damaged: {error}"));
                    }
                    let (name, manifest) = (name.to_string(), checkpoint.manifest());
                    let restart =
                        Restart { name, step: manifest.step, time: manifest.time.0, ranks: manifest.ranks, skipped };
                    return Ok(Some((checkpoint, restart)));
                }
                // Any other failure may pass, and going back would throw good work away.
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                Err(error) => skipped.push(error),
            }
            self.damaged.push(name);
        }
        skipped
            .into_iter()
            .next()
            .map_or(Ok(None), |error| Err(error.context("no checkpoint to restart from is whole")))
    }

    unsafe fn load(&mut self, name: Name) -> Result<Checkpoint> {
        let path = name.committed(self.directory);
        let manifest = self.world.on_root(|| read_manifest(&path))?;
        let writers = manifest.ranks;
        let mut checkpoint = Checkpoint::new(path, manifest);
        self.world.agree(self.slots.iter().try_for_each(|slot| {
            let (saved, own) = (checkpoint.description(&slot.name)?.form(), slot.description.form());
            require!(saved == own, "field `{}` has {saved} in {name}, but is registered with {own}", slot.name);
            Ok(())
        }))?;
        let mut read = || {
            for (slot, cells) in self.held {
                // SAFETY: as `run` was promised.
                unsafe { checkpoint.fill(self.coders, &slot.name, &slot.region, cells)? };
            }
            // Opaque bytes are fetched later, when it is too late to fall back.
            (self.world.rank()..writers).step_by(self.world.size()).try_for_each(|rank| checkpoint.verify_opaque(rank))
        };
        self.world.agree(read()).map(|()| checkpoint)
    }
}

/// A name is only ever compared with the directory's entries, so it cannot lead anywhere else.
fn candidates(directory: &Path, wanted: Option<&str>) -> Result<Vec<Name>> {
    let names = directory::list(directory)?;
    let Some(wanted) = wanted.map(|wanted| wanted.trim_end_matches('/')) else {
        let is_one = Checkpoint::is_one(directory);
        let shown = directory.display();
        require!(!names.is_empty() || !is_one, "{shown} is one checkpoint: open its parent, and restart by name");
        return Ok(names);
    };
    let is_meant = |name: &&Name| wanted == name.to_string() || wanted == format!("step-{}", name.step);
    names.iter().find(is_meant).map(|&name| vec![name]).ok_or_else(|| {
        let latest = names.first().map_or("it holds none".into(), |name| format!("the latest is {name}"));
        Error::new(ErrorKind::NotFound, format!("{} has no checkpoint {wanted:?}: {latest}", directory.display()))
    })
}
