//! Writes a stream, a batch of chunks at a time.

use super::backend::{Backend, Coding, Kernel, Packed, SQUARE_UNITS, mode};
use super::batch::{Batch, Subject, until_it_fits};
use super::fit::Fit;
use super::format::{self, Directory, Header, PREAMBLE_BYTES};
use super::grid::{Block, volume};
use super::learned::Aid;
use super::plan::{Plan, cells_of};
use super::session::{Session, Sink};
use super::{Effort, max_stream_bytes};
use crate::{Field, Region, Result};

pub struct Written {
    pub bytes: usize,
    /// If errors were measured, each component's root mean square error over its bound. The error's own square could
    /// overflow or vanish.
    pub rms_shares: Vec<f64>,
}

/// Gathers what the directory says of the chunks as they are written.
struct Writer<'a, 'b> {
    sink: &'a mut Sink<'b>,
    directory: Directory,
    chunk_bytes: usize,
}

impl Writer<'_, '_> {
    /// `packed` is by component, then tile of the batch. Returns false once the chunks outgrow the values.
    fn add(&mut self, backend: &mut dyn Backend, chunks: &[Block], packed: &[(Coding, Packed)]) -> Result<bool> {
        let (count, mut first) = (packed.len() / self.directory.header.components, 0);
        let groups = chunks.iter().map(|chunk| {
            let tiles = first..first + volume(chunk.tiles);
            first = tiles.end;
            let own = packed.chunks(count).flat_map(|component| &component[tiles.clone()]);
            if !self.directory.verbatim {
                let coded = |&(coding, Packed { bytes, ways_log2, has_detail, .. }): &(Coding, Packed)| Coding {
                    bytes,
                    ways_log2,
                    has_detail,
                    ..coding
                };
                self.directory.tiles.extend(own.clone().map(coded));
            }
            own.map(|&(_, packed)| packed).collect::<Vec<_>>()
        });
        let groups: Vec<_> = groups.collect();
        let (start, bytes) = (self.chunk_bytes, packed.iter().map(|(_, tile)| tile.bytes as usize).sum::<usize>());
        self.chunk_bytes += bytes;
        if self.chunk_bytes > self.directory.header.field_bytes() {
            return Ok(false);
        }
        self.directory.checksums.extend(backend.emit(&groups, self.sink.room(PREAMBLE_BYTES + start, bytes)?)?);
        Ok(true)
    }

    /// Returns the stream's length, unless that is more than `most`.
    fn close(mut self, most: usize) -> Result<Option<usize>> {
        let [head, tail] = format::frame(&mut self.directory, self.chunk_bytes)?;
        let bytes = head.len() + self.chunk_bytes + tail.len();
        if bytes > most {
            return Ok(None);
        }
        self.sink.write(head.len() + self.chunk_bytes, &tail)?;
        self.sink.write(0, &head).map(|()| Some(bytes))
    }
}

/// Codes a field. Returns nothing if its values are better stored as they are.
pub fn coded(
    session: &mut Session,
    header: &Header,
    plan: &Plan,
    fit: &mut Fit,
    effort: Effort,
    measure: bool,
    sink: &mut Sink,
) -> Result<Option<Written>> {
    let subject = plan.subject(fit.modes.by_group.contains(&mode::INTERPOLATION), fit.prepared.solenoidal().is_some());
    let (model, mappings) = (fit.prepared.model.clone(), plan.mappings.clone());
    let learned = subject.aid.and_then(Aid::record).cloned();
    let directory = Directory { header: header.clone(), mappings, model, learned, ..Directory::default() };
    let mut writer = Writer { sink, directory, chunk_bytes: 0 };
    // Fewer coder states take fewer bytes, but a GPU's lanes must then wait their turn.
    let max_turns = match effort {
        Effort::Fastest => 2048,
        Effort::Balanced => 8192,
        Effort::Best => u32::MAX,
    };
    let mut errors = vec![(0.0f64, 0u128, 0u64); plan.components()];
    session.backend.set_tables(&fit.prepared.model.tables.expand())?;
    let (chunks, count): (Vec<_>, _) = (subject.grid.chunks().collect(), session.chunks_per_batch(&subject)?);
    for (number, blocks) in chunks.chunks(count).enumerate() {
        let packed = until_it_fits(|| {
            let (mut batch, mut packed) = (Batch::start(session.backend, subject, blocks)?, Vec::new());
            let indices = batch.indices.clone();
            for band in subject.bands() {
                batch.open(band.clone(), |c, i, tile| plan.describe(c, indices[i], &fit.modes, tile))?;
                batch.code(&mut fit.prepared, 0)?;
                batch.finish(measure)?;
                let Some(results) = batch.backend.pack(max_turns)? else { return Ok(None) };
                packed.extend(band.flat_map(|c| batch.tiles(c)).map(|tile| tile.coding).zip(results));
            }
            Ok(Some(packed))
        })?;
        for ((largest, squares, cells), tiles) in errors.iter_mut().zip(packed.chunks(packed.len() / plan.components()))
        {
            for (_, tile) in tiles {
                (*largest, *squares, *cells) = (
                    largest.max(tile.max_error),
                    *squares + u128::from(tile.squares),
                    *cells + u64::from(tile.unmasked),
                );
            }
        }
        if !writer.add(session.backend, blocks, &packed)? {
            return Ok(None);
        }
        session.report(number * count + blocks.len(), chunks.len());
    }
    errors.retain(|_| measure);
    writer.directory.errors = errors.iter().map(|error| error.0).collect();
    let rms_shares =
        errors.iter().map(|&(_, squares, cells)| (squares as f64 / SQUARE_UNITS / cells.max(1) as f64).sqrt());
    let most = (header.field_bytes() + 256).min(max_stream_bytes(header.field_bytes()));
    Ok(writer.close(most)?.map(|bytes| Written { bytes, rms_shares: rms_shares.collect() }))
}

/// Stores a field's values as they are.
pub fn verbatim(session: &mut Session, header: &Header, field: &Field, sink: &mut Sink) -> Result<Written> {
    let (grid, cells) = (&header.grid, &cells_of(&header.grid, field, &Region::whole(field.shape()), 0));
    let subject = Subject {
        grid,
        cells,
        mappings: &[],
        encoding: true,
        has_classes: false,
        interpolated: false,
        solenoidal: false,
        aid: None,
    };
    let directory = Directory { header: header.clone(), verbatim: true, ..Directory::default() };
    let mut writer = Writer { sink, directory, chunk_bytes: 0 };
    for blocks in grid.chunks().collect::<Vec<_>>().chunks(session.chunks_per_batch(&subject)?) {
        let (mut batch, mut packed) = (Batch::start(session.backend, subject, blocks)?, Vec::new());
        for band in subject.bands() {
            batch.open(band.clone(), |_, _, _| {})?;
            batch.run(band.start, Kernel::Verbatim)?;
            packed.extend(batch.backend.pack(u32::MAX)?.into_iter().flatten().map(|tile| (Coding::default(), tile)));
        }
        writer.add(session.backend, blocks, &packed)?;
    }
    let bytes = writer.close(max_stream_bytes(header.field_bytes()))?;
    let outgrown = || crate::Error::new(crate::ErrorKind::Internal, "a verbatim stream outgrew its limit");
    Ok(Written { bytes: bytes.ok_or_else(outgrown)?, rms_shares: vec![0.0; header.components] })
}
