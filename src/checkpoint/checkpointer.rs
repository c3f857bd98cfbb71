//! The hook that a solver calls at every step.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::directory::{Owner, warn};
use super::overrides::{self, Overrides};
use super::refiners::Refiners;
use super::registry::{Descriptions, Registry, check_name};
use super::restart::Search;
use super::schedule::{Due, Schedule};
use super::snapshot::{Coders, Snapshot};
use super::tree::Tree;
use super::writer::Writer;
use super::{Array, ArrayMut, Checkpoint, Manifest, Restart, Settings, Value, Variable};
use crate::comm::{Comm, Reduction, Traffic};
use crate::device::{FloatMode, Stream};
use crate::error::require;
use crate::{Effort, Error, ErrorKind, Result};

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    NotDue,
    /// The arrays are compressed, and are being written.
    Saved,
    /// The time limit is near. The checkpoint is durable, and the solver should stop.
    OutOfTime,
}

/// What checkpoints have cost since `open`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    pub checkpoints: u64,
    /// The fields' size over all ranks, before and after compression.
    pub field_bytes: u64,
    pub stored_bytes: u64,
    /// How long this rank has spent in `step`.
    pub stall_seconds: f64,
    pub traffic: Traffic,
}

/// Saves and restores a solver's state. It keeps no address: every call takes the arrays as they are then, in the
/// order of their registration, so a swapped or reallocated buffer cannot go stale.
///
/// A collective call returns the same error on every rank. Dropping is collective too, as it waits like `close`.
pub struct Checkpointer {
    tree: Tree,
    directory: PathBuf,
    opened: Instant,
    effort: Effort,
    overrides: Overrides,
    schedule: Schedule,
    requested: bool,
    /// What `due` has promised for a step.
    decided: Option<(i64, Due)>,
    registry: Registry,
    /// None until the ranks have agreed on what is registered now.
    fields: Option<Descriptions>,
    values: BTreeMap<String, Value>,
    /// The bytes that were set since the last step, and every name that has had any.
    opaque: BTreeMap<String, Vec<u8>>,
    opaque_names: BTreeSet<String>,
    coders: Coders,
    refiners: Refiners,
    writer: Writer,
    restored: Option<Checkpoint>,
    statistics: Statistics,
}

impl Checkpointer {
    /// Collective. Creates and locks the directory, which every rank must be able to reach.
    pub fn open(comm: &Comm, directory: &Path, mut settings: Settings) -> Result<Self> {
        let (opened, tree) = (Instant::now(), Tree::new(comm)?);
        let world = &tree.world;
        // Resolved once, since hosts change their working directory.
        let (directory, (file, text)) = world.on_root(|| {
            require!(!directory.as_os_str().is_empty(), "the checkpoint directory has no name");
            let directory = std::path::absolute(directory)?;
            overrides::read(&directory, &settings).map(|overrides| (directory.into_os_string(), overrides))
        })?;
        let directory = PathBuf::from(directory);
        let overrides = world.agree(settings.check().and_then(|()| Overrides::parse(file, &text, &mut settings)))?;
        let coders = world.agree(Coders::new(settings.execution))?;
        let mut owner = None;
        let train = world.on_root(|| {
            owner = (!settings.read_only).then(|| Owner::claim(&directory, settings.keep)).transpose()?;
            Ok(settings.train.filter(|_| !settings.read_only))
        })?;
        Ok(Self {
            writer: Writer::new(directory.clone(), owner),
            refiners: Refiners::new(train, &directory, settings.execution),
            tree,
            directory,
            opened,
            effort: settings.effort,
            overrides,
            schedule: Schedule::new(&settings),
            requested: false,
            decided: None,
            registry: Registry::default(),
            fields: None,
            values: BTreeMap::new(),
            opaque: BTreeMap::new(),
            opaque_names: BTreeSet::new(),
            coders,
            restored: None,
            statistics: Statistics::default(),
        })
    }

    /// Describes one of this rank's boxes of a field. A rank may have any number of them, or none.
    pub fn register(&mut self, name: &str, array: &Array, variable: Variable) -> Result<()> {
        self.fields = None;
        self.registry.add(name, array, variable)
    }

    /// Forgets this rank's boxes and the names of its opaque bytes, as after regridding.
    pub fn unregister_all(&mut self) {
        (self.registry, self.fields) = (Registry::default(), None);
        self.opaque_names.clear();
    }

    /// Names a value for every later checkpoint. Those of rank 0 are saved.
    pub fn set_value(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        check_name(name).map(|()| drop(self.values.insert(name.to_owned(), value.into())))
    }

    /// Gives this rank's opaque bytes for the next step only. From then on, a step that saves without them fails.
    pub fn set_bytes(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        check_name(name)?;
        self.opaque_names.insert(name.to_owned());
        self.opaque.insert(name.to_owned(), bytes);
        Ok(())
    }

    /// Makes the next step save. One rank's request is enough.
    pub fn request(&mut self) {
        self.requested = true;
    }

    /// Queues later calls' device work on this stream.
    pub fn set_stream(&mut self, stream: Stream) {
        self.coders.set_stream(stream);
    }

    pub fn statistics(&self) -> Statistics {
        Statistics { traffic: self.tree.world.traffic(), ..self.statistics }
    }

    /// Collective. Tells whether `step` will save, for a solver that has to prepare. The answer stands, so a request
    /// that comes between the two calls waits for the step after.
    pub fn due(&mut self, step: i64) -> Result<bool> {
        let due = self.confer(step, Ok(()))?.0;
        self.decided = Some((step, due));
        Ok(due != Due::No)
    }

    /// Collective. Saves the arrays if a checkpoint is due, and returns as soon as they may change again. It also
    /// moves an earlier write along, and reports it if it has failed.
    pub fn step(&mut self, step: i64, time: f64, arrays: &[Array]) -> Result<Outcome> {
        self.step_unless_failed(step, time, Ok(arrays))
    }

    /// A rank that could not even describe its arrays must still take part.
    pub(crate) fn step_unless_failed(&mut self, step: i64, time: f64, arrays: Result<&[Array]>) -> Result<Outcome> {
        let (_mode, started) = (FloatMode::enter(), Instant::now());
        let opaque = std::mem::take(&mut self.opaque);
        let checked = arrays.and_then(|arrays| self.registry.hold(arrays).map(|_| arrays));
        let conferred = self.confer(step, checked);
        self.decided = None;
        let (due, arrays) = conferred?;
        let now = self.opened.elapsed().as_secs_f64();
        if due != Due::No {
            self.save(step, time, arrays, &opaque)?;
            self.requested = false;
        }
        if due == Due::BeforeTheLimit {
            self.wait()?;
        }
        self.schedule.passed(step, now, due);
        self.statistics.stall_seconds += started.elapsed().as_secs_f64();
        if due != Due::BeforeTheLimit && self.refiners.are_wanted() {
            self.refiners.train(&self.tree.world, &mut self.coders, &self.registry.hold(arrays)?);
        }
        Ok(match due {
            Due::No => Outcome::NotDue,
            Due::Yes => Outcome::Saved,
            Due::BeforeTheLimit => Outcome::OutOfTime,
        })
    }

    /// Settles, in the one reduction of an ordinary step, all that the ranks must do together.
    fn confer<T>(&mut self, step: i64, checked: Result<T>) -> Result<(Due, T)> {
        let (world, now) = (&self.tree.world, self.opened.elapsed().as_secs_f64());
        let scheduled = if world.is_root() { self.schedule.due(step, now, self.writer.longest_write) } else { Due::No };
        let own = match self.decided {
            Some((promised, due)) if promised == step => due,
            _ => scheduled.max(if self.requested { Due::Yes } else { Due::No }),
        };
        let [failed, changed, busy] = [checked.is_err(), self.fields.is_none(), self.writer.is_busy()].map(i64::from);
        let mut highest = [own as i64, step, !step, failed, changed, busy];
        world.reduce(Reduction::Max, &mut highest)?;
        let [due, last, not_first, failed, changed, busy] = highest;
        let checked = if failed == 1 { world.agree(checked) } else { checked }?;
        require!(last == !not_first, "ranks disagree on the step: some give {}, and some {last}", !not_first);
        if busy == 0 {
            self.writer.advance(&self.tree)?;
        }
        if changed == 1 {
            self.fields = None;
            self.refiners.follow(world, self.fields.insert(self.registry.agree(&self.tree, &self.overrides)?))?;
        }
        Ok(([Due::No, Due::Yes, Due::BeforeTheLimit][due as usize], checked))
    }

    fn save(&mut self, step: i64, time: f64, arrays: &[Array], opaque: &BTreeMap<String, Vec<u8>>) -> Result<()> {
        let _span = tracing::info_span!("checkpoint", step).entered();
        let (world, fields) = (&self.tree.world, self.fields.as_ref().expect("the ranks have conferred"));
        world.agree(self.opaque_names.iter().try_for_each(|name| {
            require!(opaque.contains_key(name), "the bytes `{name}` are stale: set them before each step that saves");
            Ok(())
        }))?;
        let held = self.registry.hold(arrays)?;
        let models = self.refiners.models(world)?;
        let mut snapshot = Snapshot::take(world, &mut self.coders, self.effort, fields, &held, opaque, &models)?;
        self.refiners.count(&mut snapshot);
        let sizes: Vec<_> = snapshot.fields.values().map(|f| (f.description.bytes(), f.stored_bytes)).collect();
        // The last write has had the compression's time to finish as well.
        self.writer.wait(&self.tree)?;
        self.writer.start(&self.tree, snapshot, Manifest::new(step, time, world.size(), self.values.clone()))?;
        self.statistics.checkpoints += 1;
        for (field_bytes, stored_bytes) in sizes {
            self.statistics.field_bytes += field_bytes;
            self.statistics.stored_bytes += stored_bytes;
        }
        Ok(())
    }

    /// Collective. Fills the arrays from the latest checkpoint that is whole, or from the one named, as in
    /// `step-120` or `000003-step-120`. Gives none, and leaves the arrays alone, if there is no checkpoint yet.
    pub fn restart(&mut self, name: Option<&str>, arrays: &mut [ArrayMut]) -> Result<Option<Restart>> {
        self.restart_unless_failed(Ok((name, arrays)))
    }

    pub(crate) fn restart_unless_failed(
        &mut self,
        given: Result<(Option<&str>, &mut [ArrayMut])>,
    ) -> Result<Option<Restart>> {
        self.wait()?;
        self.restored = None;
        let held = given.and_then(|(name, arrays)| {
            let arrays: Vec<_> = arrays.iter().map(|array| array.0.clone()).collect();
            Ok((name, self.registry.hold(&arrays)?))
        });
        let (world, directory, slots) = (&self.tree.world, &self.directory, &self.registry.slots);
        let (name, held) = world.agree(held)?;
        let coders = &mut self.coders;
        let mut search = Search { world, directory, coders, slots, held: &held, damaged: Vec::new(), restored: None };
        // SAFETY: the arrays are borrowed mutably.
        let found = unsafe { search.run(name) };
        if let Some(mut owner) = self.writer.owner() {
            owner.damaged.extend(search.damaged);
            owner.restored = search.restored.or(owner.restored);
        }
        Ok(found?.map(|(checkpoint, restart)| {
            self.schedule.restarted(restart.step);
            self.restored = Some(checkpoint);
            restart
        }))
    }

    /// The checkpoint that the last restart read, for its named values, opaque bytes and descriptions.
    pub fn restored(&mut self) -> Result<&mut Checkpoint> {
        self.restored.as_mut().ok_or_else(|| Error::new(ErrorKind::NotFound, "no checkpoint has been restarted from"))
    }

    /// Collective. Returns once every checkpoint so far is durable.
    pub fn wait(&mut self) -> Result<()> {
        self.writer.wait(&self.tree)
    }

    /// Collective. Waits, and releases the directory.
    pub fn close(mut self) -> Result<()> {
        self.wait()
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        // A rank that panics must not wait for others, which know nothing of it.
        let may_wait = !std::thread::panicking() || self.tree.world.size() == 1;
        if let Some(Err(error)) = may_wait.then(|| self.wait()) {
            warn(error);
        }
    }
}
