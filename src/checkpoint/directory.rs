//! The directory of checkpoints: its names, its lock, and all that is committed to it or deleted from it.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once};

use super::Manifest;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

pub const MANIFEST: &str = "manifest";
const LOCK: &str = "eddypack.lock";
/// Ends the name of a checkpoint that is being written or deleted.
const PARTIAL: &str = ".partial";

pub fn data_file(node: usize) -> String {
    format!("node-{node}.data")
}

/// Puts the path in front of an error's message.
pub fn at<T, E: Into<Error>>(path: &Path, outcome: Result<T, E>) -> Result<T> {
    outcome.map_err(|error| error.into().context(path.display()))
}

/// A checkpoint's name. The sequence number gives the order of writing, whatever the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Name {
    pub sequence: u64,
    pub step: i64,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:06}-step-{}", self.sequence, self.step)
    }
}

impl Name {
    fn parse(text: &str) -> Option<Self> {
        let (sequence, step) = text.split_once("-step-")?;
        Some(Self { sequence: sequence.parse().ok()?, step: step.parse().ok()? })
            .filter(|name| name.to_string() == text)
    }

    pub fn committed(&self, directory: &Path) -> PathBuf {
        directory.join(self.to_string())
    }

    pub fn partial(&self, directory: &Path) -> PathBuf {
        directory.join(format!("{self}{PARTIAL}"))
    }
}

/// The committed checkpoints, latest first.
pub fn list(directory: &Path) -> Result<Vec<Name>> {
    names_ending(directory, "")
}

fn names_ending(directory: &Path, suffix: &str) -> Result<Vec<Name>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => at(directory, entries.and_then(Iterator::collect::<io::Result<Vec<_>>>))?,
    };
    let name = |entry: &fs::DirEntry| Name::parse(entry.file_name().to_str()?.strip_suffix(suffix)?);
    let mut names: Vec<_> = entries.iter().filter_map(name).collect();
    names.sort_by(|a, b| b.cmp(a));
    Ok(names)
}

/// Opens one of a committed checkpoint's files, whose absence is damage.
pub fn open_part(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::corrupt("it is missing"),
        _ => error.into(),
    })
}

pub fn read_manifest(checkpoint: &Path) -> Result<Manifest> {
    let (path, mut bytes) = (checkpoint.join(MANIFEST), Vec::new());
    let read = open_part(&path).and_then(|mut file| Ok(io::Read::read_to_end(&mut file, &mut bytes)?));
    at(&path, read.and_then(|_| Manifest::from_bytes(&bytes)))
}

/// The right to write to a directory, which rank 0 holds.
pub struct Owner {
    path: PathBuf,
    /// The system releases it however the process ends. None on a file system without locks.
    lock: Option<File>,
    /// Those of the first and last checkpoints that this job began, or zero.
    first_sequence: u64,
    last_sequence: u64,
    keep: Option<usize>,
    /// The latest that this job has restarted from. Those between it and the job's own are another run's.
    pub restored: Option<Name>,
    /// These do not count among those that are kept.
    pub damaged: BTreeSet<Name>,
}

impl Owner {
    pub fn claim(path: &Path, keep: Option<usize>) -> Result<Self> {
        require!(!path.is_file(), "{} is a file, but checkpoints need a directory", path.display());
        let created = path.ancestors().take_while(|path| !path.exists()).count();
        at(path, fs::create_dir_all(path))?;
        path.ancestors().skip(1).take(created).try_for_each(sync_directory)?;
        let lock = path.join(LOCK);
        let lock = at(&lock, File::options().append(true).create(true).open(&lock))?;
        let lock = match lock.try_lock() {
            Ok(()) => Some(lock),
            Err(TryLockError::WouldBlock) => {
                let message = format!("another job is writing checkpoints to {}", path.display());
                return Err(Error::new(ErrorKind::Busy, message));
            }
            Err(TryLockError::Error(error)) => {
                tracing::warn!("{} cannot be locked: {error}", path.display());
                None
            }
        };
        let (path, damaged) = (path.to_owned(), BTreeSet::new());
        Ok(Self { path, lock, first_sequence: 0, last_sequence: 0, keep, restored: None, damaged })
    }

    /// Makes room for a checkpoint, under a name that no other has had.
    pub fn begin(&mut self, step: i64) -> Result<Name> {
        if self.last_sequence == 0 || self.lock.is_none() {
            let names = [list(&self.path)?, names_ending(&self.path, PARTIAL)?].concat();
            let latest = names.iter().map(|name| name.sequence).max().unwrap_or(0);
            // Without a lock, a second job shows itself by what it writes.
            if self.last_sequence != 0 && latest > self.last_sequence {
                let message = format!("another job has written a checkpoint to {}", self.path.display());
                return Err(Error::new(ErrorKind::Busy, message));
            }
            self.last_sequence = self.last_sequence.max(latest);
        }
        self.last_sequence = self.last_sequence.saturating_add(1);
        if self.first_sequence == 0 {
            self.first_sequence = self.last_sequence;
            if let (Some(_), None, Some(latest)) = (self.keep, self.restored, list(&self.path)?.first()) {
                warn(format_args!(
                    "this run did not restart from {}, and so keeps it; move it away before a run that restarts \
                     deletes it",
                    latest.committed(&self.path).display()
                ));
            }
        }
        let name = Name { sequence: self.last_sequence, step };
        let partial = name.partial(&self.path);
        at(&partial, fs::create_dir(&partial))?;
        report_if_left_at_exit(partial);
        Ok(name)
    }

    /// Publishes a checkpoint whose data files are durable, and only then deletes older ones.
    pub fn commit(&self, name: Name, manifest: &Manifest) -> Result<()> {
        let publish = || {
            let partial = name.partial(&self.path);
            let path = partial.join(MANIFEST);
            let write = |mut file: File| file.write_all(&manifest.to_bytes()).and_then(|()| file.sync_all());
            at(&path, File::create_new(&path).and_then(write))?;
            sync_directory(&partial)?;
            at(&partial, fs::rename(&partial, name.committed(&self.path)))?;
            sync_directory(&self.path)
        };
        publish().inspect_err(|_| self.abandon(name))?;
        // The new checkpoint is safe, so this is no reason to stop a run.
        if let Some(Err(error)) = self.keep.map(|keep| self.prune(keep, name, manifest)) {
            warn(format_args!("cannot delete an old checkpoint: {error}"));
        }
        Ok(())
    }

    /// Gives back the space of a write that failed.
    pub fn abandon(&self, name: Name) {
        let _ = remove_our_files(&name.partial(&self.path));
    }

    fn prune(&self, keep: usize, newest: Name, manifest: &Manifest) -> Result<()> {
        let mut blown_up: Vec<_> = manifest.fields.iter().filter(|(_, f)| f.non_finite).map(|(name, _)| name).collect();
        let is_history = |name: &Name| name.sequence >= self.first_sequence || Some(*name) <= self.restored;
        let is_ours = |name: &Name| *name < newest && is_history(name) && !self.damaged.contains(name);
        let mut kept = 1;
        for name in list(&self.path)?.into_iter().filter(is_ours) {
            let (path, partial) = (name.committed(&self.path), name.partial(&self.path));
            let Some(old) = read_manifest(&path).ok().filter(|_| !path.is_symlink()) else { continue };
            let waiting = blown_up.len();
            blown_up.retain(|&field| old.fields.get(field).is_none_or(|field| field.non_finite));
            kept += 1;
            if kept > keep && blown_up.len() == waiting && holds_only_our_files(&path)? {
                at(&path, fs::rename(&path, &partial))?;
                at(&partial, remove_our_files(&partial))?;
            }
        }
        // Only the lock shows that these were left by a job that has died.
        for name in names_ending(&self.path, PARTIAL)?.into_iter().filter(|_| self.lock.is_some()) {
            self.abandon(name);
        }
        Ok(())
    }
}

/// A solver that never calls `close` would otherwise lose its last checkpoint without a word.
fn report_if_left_at_exit(partial: PathBuf) {
    /// With the process that began each, since a forked child exits too.
    static BEGUN: Mutex<Vec<(u32, PathBuf)>> = Mutex::new(Vec::new());
    static REGISTERED: Once = Once::new();
    extern "C" fn report() {
        let Ok(begun) = BEGUN.try_lock() else { return };
        for (_, path) in begun.iter().filter(|(process, path)| *process == std::process::id() && path.exists()) {
            warn(format_args!("{} was not committed: close the checkpoints before the program ends", path.display()));
        }
    }
    // SAFETY: the handler takes no arguments, and does not unwind.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(report) });
    if let Ok(mut begun) = BEGUN.lock() {
        begun.retain(|(_, path)| path.exists());
        begun.push((std::process::id(), partial));
    }
}

fn is_our_file(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().into_owned();
    let node = name.strip_prefix("node-").and_then(|rest| rest.strip_suffix(".data")?.parse().ok());
    name == MANIFEST || super::refiners::is_model_file(&name) || node.is_some_and(|node| name == data_file(node))
}

/// A checkpoint to which the user has added something is left whole.
fn holds_only_our_files(path: &Path) -> Result<bool> {
    Ok(at(path, fs::read_dir(path))?.all(|entry| entry.is_ok_and(|entry| is_our_file(&entry))))
}

fn remove_our_files(path: &Path) -> io::Result<()> {
    if !path.is_symlink() {
        fs::read_dir(path)?.flatten().filter(is_our_file).try_for_each(|entry| fs::remove_file(entry.path()))?;
    }
    fs::remove_dir(path)
}

fn sync_directory(path: &Path) -> Result<()> {
    match File::open(path).and_then(|directory| directory.sync_all()) {
        // Some network file systems have no such call, and need none.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        outcome => at(path, outcome),
    }
}

/// Tells the user of something that no status can carry.
pub fn warn(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("eddypack: {message}\n").as_bytes());
}
