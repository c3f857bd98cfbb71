//! Reads a stream into a field: all of it, a box, or every nth cell.

use std::borrow::Cow;

use super::Source;
use super::backend::{Backend, Coding, Kernel, Span, mode};
use super::batch::{Batch, Prepared, Subject};
use super::bytes::Place;
use super::format::{Directory, PREAMBLE_BYTES};
use super::grid::{Block, volume};
use super::learned::Aid;
use super::plan::cells_of;
use super::session::Session;
use crate::{Error, Field, Region, Result};

/// A chunk in a stream.
pub struct Chunk<'a> {
    pub index: usize,
    pub block: Block,
    codings: &'a [Coding],
    start: u64,
    pub bytes: u64,
}

pub fn chunks(directory: &Directory) -> impl Iterator<Item = Chunk<'_>> {
    let mut end = PREAMBLE_BYTES as u64;
    directory.chunks().zip(directory.chunk_bytes()).enumerate().map(move |(index, ((block, codings), bytes))| {
        end += bytes;
        Chunk { index, block, codings, start: end - bytes, bytes }
    })
}

/// Chunks that have passed their checksums, where kernels can read them.
pub struct Admitted<'a> {
    addresses: Vec<u64>,
    _bytes: Vec<Cow<'a, [u8]>>,
}

/// `on_gpu` is the GPU whose memory the backend can read, if any.
pub fn admit<'a>(
    backend: &mut dyn Backend,
    on_gpu: Option<i32>,
    stream: &Source<'a>,
    directory: &Directory,
    chunks: &[Chunk],
) -> Result<Admitted<'a>> {
    let (mut held, mut spans) = (Vec::new(), Vec::new());
    for run in chunks.chunk_by(|a, b| a.start + a.bytes == b.start) {
        let (start, bytes) = (run[0].start, run.iter().map(|chunk| chunk.bytes).sum());
        let first = match stream.place {
            Place::Gpu { address, ordinal, .. } if Some(ordinal) == on_gpu => address + start as usize,
            _ => {
                held.push(stream.read(start, bytes)?);
                held[held.len() - 1].as_ptr().expose_provenance()
            }
        };
        spans.extend(
            run.iter()
                .map(|chunk| Span { address: first + (chunk.start - start) as usize, bytes: chunk.bytes as usize }),
        );
    }
    let (addresses, checksums): (_, Vec<_>) = backend.admit(&spans)?.into_iter().unzip();
    match chunks.iter().zip(checksums).find(|(chunk, checksum)| directory.checksums[chunk.index] != *checksum) {
        Some((chunk, _)) => {
            Err(Error::corrupt(format!("the stream is damaged: chunk {} fails its checksum", chunk.index)))
        }
        None => Ok(Admitted { addresses, _bytes: held }),
    }
}

/// Decodes every `2^shift`-th cell of a region. Nothing is written unless all its chunks pass their checksums.
pub fn decode(
    session: &mut Session,
    stream: &Source,
    directory: &Directory,
    region: &Region,
    shift: u32,
    field: &Field,
    aid: Option<&Aid>,
) -> Result<()> {
    let (header, grid) = (&directory.header, &directory.header.grid);
    let chunks: Vec<_> = chunks(directory).filter(|chunk| grid.touches(chunk.block, region)).collect();
    let admitted = admit(session.backend, session.ordinal, stream, directory, &chunks)?;
    let mut prepared = Prepared::new(directory.model.clone());
    let any = |test: fn(&Coding) -> bool| chunks.iter().flat_map(|chunk| chunk.codings).any(test);
    let subject = Subject {
        grid,
        cells: &cells_of(grid, field, region, shift),
        mappings: &directory.mappings,
        encoding: false,
        has_classes: any(|coding| coding.mixed != 0),
        interpolated: any(|coding| coding.mode == mode::INTERPOLATION),
        solenoidal: prepared.solenoidal().is_some(),
        aid,
    };
    session.backend.set_tables(&directory.model.tables.expand())?;
    let count = session.chunks_per_batch(&subject)?;
    for (number, (batched, addresses)) in chunks.chunks(count).zip(admitted.addresses.chunks(count)).enumerate() {
        let blocks: Vec<_> = batched.iter().map(|chunk| chunk.block).collect();
        let (mut batch, mut addresses) = (Batch::start(session.backend, subject, &blocks)?, addresses.to_vec());
        // Interpolation can stop early if nothing else needs its finer levels, and its cells are the ones wanted.
        let coarse = |chunk: &Chunk| {
            let plain =
                |coding: &Coding| matches!(coding.mode, mode::CONSTANT | mode::INTERPOLATION) && coding.has_detail == 0;
            (0..3).all(|a| (chunk.block.first[a] * grid.tile[a]).is_multiple_of(1 << shift))
                && chunk.codings.iter().all(plain)
        };
        let finest = if shift > 0 && !grid.line && batched.iter().all(coarse) { shift } else { 0 };
        // Where no tile reads another, those outside the region can pass for constant.
        let apart = |chunk: &Chunk| {
            let alone = |coding: &Coding| coding.mode != mode::INTERPOLATION;
            !directory.verbatim && !subject.solenoidal && aid.is_none() && chunk.codings.iter().all(alone)
        };
        let needed = batched.iter().flat_map(|chunk| {
            let apart = apart(chunk);
            chunk.block.each_tile().map(move |tile| !apart || grid.touches(tile, region))
        });
        let needed: Vec<_> = needed.collect();
        for band in subject.bands() {
            batch.open(band.clone(), |component, index, tile| {
                let chunk = &batched[tile.block as usize];
                let coding =
                    chunk.codings.get(component * volume(chunk.block.tiles) + index - tile.block_start as usize);
                tile.coding = coding
                    .copied()
                    .unwrap_or(Coding { bytes: tile.cells * header.dtype.size() as u32, ..Coding::default() });
                tile.address = addresses[tile.block as usize];
                addresses[tile.block as usize] += u64::from(tile.coding.bytes);
                if !needed[index] {
                    tile.coding = Coding::default();
                }
            })?;
            if directory.verbatim {
                batch.run(band.start, Kernel::Verbatim)?;
            } else {
                batch.code(&mut prepared, finest)?;
                batch.finish(false)?;
            }
        }
        session.report(number * count + batched.len(), chunks.len());
    }
    Ok(())
}
