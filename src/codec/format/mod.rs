//! The stream format, as `docs/format.md` specifies it: a preamble, the chunks, and a directory.

pub mod bits;
mod directory;

pub use directory::{Directory, Header, LEVEL_UNITS};

use self::bits::Bits;
use super::Source;
use crate::device::FloatMode;
use crate::{Error, ErrorKind, Result};

pub const MAGIC: [u8; 4] = *b"\x89EDY";
pub const VERSION: u16 = 1;
pub const PREAMBLE_BYTES: usize = 22;
const CHECKED_BYTES: usize = PREAMBLE_BYTES - 4;

fn checksum(preamble: &[u8], directory: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&preamble[..CHECKED_BYTES]);
    hasher.update(directory);
    hasher.finalize().to_le_bytes()
}

/// The bytes before and after the chunks.
pub fn frame(directory: &mut Directory, chunk_bytes: usize) -> Result<[Vec<u8>; 2]> {
    let tail = Bits::write(|bits| directory.transfer(bits))?;
    let [chunks, own] = [chunk_bytes, tail.len()].map(|length| (length as u64).to_le_bytes());
    let mut head = [&MAGIC, &VERSION.to_le_bytes()[..], &chunks[..6], &own[..6]].concat();
    head.extend(checksum(&head, &tail));
    Ok([head, tail])
}

/// Reads and checks all but the chunks. Returns the directory and the length of the stream.
pub fn open(stream: &Source) -> Result<(Directory, u64)> {
    let _mode = FloatMode::enter();
    if !MAGIC.starts_with(&stream.read(0, stream.len.min(4))?) {
        return Err(Error::corrupt("this is not an eddypack stream"));
    }
    let head = stream.read(0, PREAMBLE_BYTES as u64)?;
    let number =
        |at: usize, bytes: usize| head[at..at + bytes].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (version, chunk_bytes, tail_bytes) = (number(4, 2), number(6, 6), number(12, 6));
    if version > VERSION.into() {
        let message =
            format!("the stream has format {version}, but this release reads up to {VERSION}: upgrade eddypack");
        return Err(Error::new(ErrorKind::NewerFormat, message));
    }
    let tail = stream.read(PREAMBLE_BYTES as u64 + chunk_bytes, tail_bytes)?;
    bits::expect(checksum(&head, &tail) == head[CHECKED_BYTES..], "its directory fails its checksum")?;
    let mut directory = Directory::default();
    directory.transfer(&mut Bits::reader(&tail))?;
    bits::expect(directory.chunk_bytes().sum::<u64>() == chunk_bytes, "its chunks do not add up to its length")?;
    Ok((directory, PREAMBLE_BYTES as u64 + chunk_bytes + tail_bytes))
}
