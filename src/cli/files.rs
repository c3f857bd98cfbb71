//! Reading files in place, and writing them whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Read, Write};
use std::ops::Deref;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use eddypack::{Error, Result, StreamInfo};
use memmap2::Mmap;

use super::report;

/// Neither a stream nor a `.npy` or raw array may go by these extensions.
const OTHER_FORMATS: [&str; 16] =
    ["csv", "h5", "hdf", "hdf5", "mat", "nc", "nc4", "npz", "txt", "vti", "vtk", "vtr", "vts", "vtu", "xdmf", "zarr"];

/// Puts a file's name in front of any error of `work`.
pub fn about<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.context(path.display()))
}

/// A file's bytes.
pub enum Contents {
    Mapped(Mmap),
    /// From a pipe, which cannot be mapped.
    Read(Vec<u8>),
}

impl Contents {
    pub fn of(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        if file.metadata()?.is_file() {
            // SAFETY: as with any tool that maps its input, the file must not change while we run.
            return Ok(Self::Mapped(unsafe { Mmap::map(&file) }?));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::Read(bytes))
    }
}

/// Describes a file that is one stream and nothing more, so that the first of several never passes for the whole.
pub fn only_stream(contents: &[u8]) -> Result<StreamInfo> {
    let info = StreamInfo::read(contents)?;
    match (contents.len() as u64).saturating_sub(info.stream_bytes) {
        0 => Ok(info),
        extra => Err(Error::corrupt(format!(
            "{extra} other bytes follow the stream: cut them off with `head -c {}`, or give a checkpoint's directory \
             in place of its file",
            info.stream_bytes
        ))),
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}

/// Whether there is a regular file whose first bytes pass `test`.
pub fn starts_like(path: &Path, test: impl FnOnce(&[u8]) -> bool) -> bool {
    path.is_file() && Contents::of(path).is_ok_and(|contents| test(&contents))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Fails if writing `output` would destroy `input`.
pub fn check_distinct(input: &Path, output: &Path) -> Result<()> {
    if identity(input).is_some() && identity(input) == identity(output) {
        return Err(Error::invalid(format!("{} is both the input and the output", output.display())));
    }
    Ok(())
}

/// Fails before a long run, rather than after it, if its result could not be saved.
pub fn check_writable(path: &Path) -> Result<()> {
    about(path, || match path.exists() {
        true if path.is_dir() => Err(Error::invalid("this is a directory")),
        true => Ok(()),
        false => Ok(tempfile::tempfile_in(directory_of(&std::path::absolute(path)?)?).map(drop)?),
    })
}

fn directory_of(absolute: &Path) -> Result<&Path> {
    let directory = absolute.parent().unwrap_or(absolute);
    if !directory.is_dir() {
        return Err(Error::invalid(format!("there is no directory {}", directory.display())));
    }
    Ok(directory)
}

/// Fails if an output's name promises another format than the `written` one.
pub fn check_format(output: &Path, written: &str) -> Result<()> {
    match OTHER_FORMATS.iter().find(|other| output.extension().is_some_and(|given| given.eq_ignore_ascii_case(other))) {
        Some(other) => {
            Err(Error::invalid(format!("{}: this command writes {written}, not .{other}", output.display())))
        }
        None => Ok(()),
    }
}

/// Writes a file under a temporary name, and renames it into place once it is complete and durable.
pub fn write_whole(path: &Path, contents: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        Ok(writer.flush()?)
    };
    about(path, || {
        let existing = fs::metadata(path).ok();
        if path == Path::new("/dev/stdout") {
            report::leave_standard_output();
            return fill(&std::io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            // A rename would replace the pipe or device itself.
            return fill(&File::options().write(true).open(path)?);
        }
        let target = if existing.is_some() { fs::canonicalize(path) } else { std::path::absolute(path) }?;
        let directory = directory_of(&target)?;
        let mode = existing.map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
        let temporary = tempfile::Builder::new().prefix(".eddypack-").permissions(mode).tempfile_in(directory)?;
        fill(temporary.as_file())?;
        temporary.as_file().sync_all()?;
        temporary.persist(&target).map_err(|failure| failure.error)?;
        Ok(())
    })
}
