//! Takes a snapshot to disk in the background. Threads here never communicate: the ranks compare notes during the
//! solver's calls, first on whether every part is durable, then on whether rank 0 has committed them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use super::Manifest;
use super::directory::{Name, Owner, at, data_file};
use super::manifest::{Extent, NodeFile, Piece};
use super::packing::pack;
use super::refiners::place;
use super::snapshot::Snapshot;
use super::tree::Tree;
use crate::{Error, ErrorKind, Result};

pub struct Writer {
    directory: PathBuf,
    /// Only rank 0 has it.
    owner: Option<Arc<Mutex<Owner>>>,
    flight: Option<Flight>,
    /// The most seconds that a checkpoint has kept this rank's thread busy.
    pub longest_write: f64,
}

struct Flight {
    name: Name,
    /// Here until the commit starts.
    manifest: Option<Manifest>,
    task: Task,
}

/// Work on a thread of its own, which yields the seconds that it took.
struct Task(Result<Option<JoinHandle<Result<f64>>>>);

impl Task {
    fn start(work: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        let started = Instant::now();
        let timed = move || work().map(|()| started.elapsed().as_secs_f64());
        Self(std::thread::Builder::new().name("eddypack-write".into()).spawn(timed).map(Some).map_err(Error::from))
    }

    fn join(self) -> Result<f64> {
        let panicked = |_| Err(Error::new(ErrorKind::Internal, "internal error in eddypack's writing thread"));
        self.0?.map_or(Ok(0.0), |thread| thread.join().unwrap_or_else(panicked))
    }
}

fn lock(owner: &Mutex<Owner>) -> MutexGuard<'_, Owner> {
    owner.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Writer {
    pub fn new(directory: PathBuf, owner: Option<Owner>) -> Self {
        Self { directory, owner: owner.map(|owner| Arc::new(owner.into())), flight: None, longest_write: 0.0 }
    }

    pub fn owner(&self) -> Option<MutexGuard<'_, Owner>> {
        self.owner.as_deref().map(lock)
    }

    /// Whether this rank's thread is still at work.
    pub fn is_busy(&self) -> bool {
        matches!(&self.flight, Some(Flight { task: Task(Ok(Some(thread))), .. }) if !thread.is_finished())
    }

    /// Collective, with nothing in flight. Lays out each node's file, and starts to write it.
    pub fn start(&mut self, tree: &Tree, snapshot: Snapshot, mut manifest: Manifest) -> Result<()> {
        let Snapshot { pieces, payloads, fields, models } = snapshot;
        let (parts, mut leader) = (tree.node.gather(&pieces), None);
        let starts = tree.node.on_root(|| {
            let (starts, index, file) = lay_out(parts?)?;
            leader = Some((index, file));
            Ok(starts)
        });
        let start = tree.world.agree(starts)?[tree.node.rank()];
        let mut writes: Vec<_> = pieces.iter().map(|piece| start + piece.extent.offset).zip(payloads).collect();
        let files = tree.gather_leaders(&leader.as_ref().map(|(_, file)| file.clone()));
        writes.extend(leader.map(|(index, file)| (file.index.offset, index)));
        let name = tree.world.on_root(|| {
            (manifest.files, manifest.fields) = (files?.into_iter().flatten().collect(), fields);
            let mut owner = self.owner().ok_or_else(|| Error::invalid("the checkpoints were opened read-only"))?;
            let name = owner.begin(manifest.step)?;
            let placed =
                models.iter().try_for_each(|model| place(model, &self.directory, &name.partial(&self.directory)));
            placed.inspect_err(|_| owner.abandon(name)).map(|()| name)
        })?;

        let path = name.partial(&self.directory).join(data_file(tree.node_index));
        // A rank that is alone has nobody to hear from before it commits.
        let (now, later) = if tree.world.size() == 1 { (Some(manifest), None) } else { (None, Some(manifest)) };
        let commit = self.owner.clone().zip(now);
        let task = Task::start(move || {
            at(&path, write(&path, writes))?;
            commit.map_or(Ok(()), |(owner, manifest)| lock(&owner).commit(name, &manifest))
        });
        self.flight = Some(Flight { name, manifest: later, task });
        Ok(())
    }

    /// Collective. Waits for the stage that is under way, and starts the next.
    pub fn advance(&mut self, tree: &Tree) -> Result<()> {
        let Some(Flight { name, manifest, task }) = self.flight.take() else { return Ok(()) };
        let seconds = tree.world.agree(task.join()).map_err(|error| {
            self.owner().inspect(|owner| owner.abandon(name));
            error.context(format!("the checkpoint of step {} was not saved", name.step))
        })?;
        self.longest_write = self.longest_write.max(seconds);
        if let Some(manifest) = manifest {
            let commit = |owner: Arc<_>| Task::start(move || lock(&owner).commit(name, &manifest));
            let task = self.owner.clone().map_or(Task(Ok(None)), commit);
            self.flight = Some(Flight { name, manifest: None, task });
        }
        Ok(())
    }

    /// Collective. On return, the last checkpoint is durable.
    pub fn wait(&mut self, tree: &Tree) -> Result<()> {
        while self.flight.is_some() {
            self.advance(tree)?;
        }
        Ok(())
    }
}

/// Puts a node's ranks one after another. Gives where each starts, the index that follows them, and its summary.
fn lay_out(parts: Vec<Vec<Piece>>) -> Result<(Vec<u64>, Vec<u8>, NodeFile)> {
    let (mut starts, mut pieces, mut end) = (Vec::new(), Vec::new(), 0);
    for part in parts {
        starts.push(end);
        for mut piece in part {
            piece.extent.offset = end;
            end = piece.extent.end();
            pieces.push(piece);
        }
    }
    let index = pack(&serde_json::to_vec(&pieces).expect("every key is text"))?;
    let boxes = pieces.iter().filter_map(|piece| Some(piece.region.as_ref()?.in_three_dimensions()));
    let ranks = pieces.iter().filter(|piece| piece.region.is_none()).map(|piece| piece.rank);
    let ranks = ranks.clone().min().zip(ranks.max()).map(Into::into);
    let file = NodeFile { index: Extent::of(&index, end), hull: boxes.reduce(|a, b| a.hull(&b)), ranks };
    Ok((starts, index, file))
}

fn write(path: &Path, writes: Vec<(u64, Vec<u8>)>) -> std::io::Result<()> {
    if writes.is_empty() {
        return Ok(());
    }
    // Past `ulimit -f`, a write would end the host with a signal. Blocked on this thread, it fails instead.
    // SAFETY: the set is initialised before it is used, and only this thread's mask changes.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    writes.into_iter().try_for_each(|(offset, bytes)| file.write_all_at(&bytes, offset))?;
    file.sync_all()
}
