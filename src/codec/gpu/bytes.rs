//! Compressed bytes on the device: kept between bands, gathered into chunks, and checksummed.

use bytemuck::{Pod, Zeroable};

use super::BYTES;
use super::scratch::Scratch;
use crate::Result;
use crate::codec::backend::{Packed, Span};
use crate::device::Gpu;
use crate::device::cuda::{Launch, arguments};

/// A warp takes at most this many bytes.
const PIECE_BYTES: usize = 1 << 14;
const LEAST_SHELF_BYTES: usize = 1 << 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Piece {
    from: usize,
    to: usize,
    after: usize,
    words: u32,
    group: u32,
    starts_group: u32,
    unused: u32,
}

#[derive(Default)]
pub struct Bytes {
    /// Each packed tile of the batch, by handle. Those from `shelved` on still lie where their records were.
    packed: Vec<Span>,
    shelved: usize,
    shelves: Vec<Scratch>,
    /// The shelf in use, and the bytes taken of it.
    shelf: (usize, usize),
    chunks: Scratch,
    pieces: Scratch,
    checksums: Scratch,
}

impl Bytes {
    pub fn start_batch(&mut self) {
        self.packed.clear();
        (self.shelved, self.shelf) = (0, (0, 0));
    }

    /// Gives each tile a handle in place of its address.
    pub fn register(&mut self, tiles: &mut [Packed]) {
        for tile in tiles {
            self.packed.push(Span { address: tile.handle as usize, bytes: tile.bytes as usize });
            tile.handle = self.packed.len() as u64 - 1;
        }
    }

    /// Moves packed tiles out of the way of the next band's records.
    pub fn shelve(&mut self, gpu: &Gpu) -> Result<()> {
        let spans = self.packed[self.shelved..].to_vec();
        let bytes: usize = spans.iter().map(|span| span.bytes).sum();
        if bytes > 0 {
            if self.shelf.1 > 0 && self.shelf.1 + bytes > self.shelves[self.shelf.0].bytes() {
                self.shelf = (self.shelf.0 + 1, 0);
            }
            self.shelves.resize_with(self.shelves.len().max(self.shelf.0 + 1), Scratch::default);
            let mut address =
                self.shelves[self.shelf.0].reserve_about(gpu, bytes.max(LEAST_SHELF_BYTES))? + self.shelf.1;
            self.carry(gpu, &[spans], Some(address), false)?;
            for span in &mut self.packed[self.shelved..] {
                (span.address, address) = (address, address + span.bytes);
            }
        }
        (self.shelved, self.shelf.1) = (self.packed.len(), self.shelf.1 + bytes);
        Ok(())
    }

    pub fn emit(&mut self, gpu: &Gpu, groups: &[Vec<Packed>], address: usize) -> Result<Vec<u32>> {
        let groups: Vec<Vec<_>> =
            groups.iter().map(|tiles| tiles.iter().map(|tile| self.packed[tile.handle as usize]).collect()).collect();
        let bytes = groups.iter().flatten().map(|span| span.bytes).sum();
        let gathered = self.chunks.reserve_about(gpu, bytes)?;
        self.carry(gpu, &groups, Some(gathered), true)?;
        // SAFETY: the caller has room, and reading the checksums waits for the copy.
        unsafe { gpu.copy(address, gathered, bytes)? };
        self.read_checksums(gpu, &groups)
    }

    pub fn admit(&mut self, gpu: &Gpu, chunks: &[Span]) -> Result<Vec<(u64, u32)>> {
        let mut address = self.chunks.reserve_about(gpu, chunks.iter().map(|chunk| chunk.bytes).sum())?;
        let mut groups = Vec::new();
        for run in chunks.chunk_by(|a, b| a.address + a.bytes == b.address) {
            // SAFETY: the caller holds the chunks until their checksums have been read.
            unsafe { gpu.copy(address, run[0].address, run.iter().map(|chunk| chunk.bytes).sum())? };
            for &Span { bytes, .. } in run {
                groups.push(vec![Span { address, bytes }]);
                address += bytes;
            }
        }
        self.carry(gpu, &groups, None, true)?;
        Ok(groups.iter().map(|group| group[0].address as u64).zip(self.read_checksums(gpu, &groups)?).collect())
    }

    /// Copies spans one after another to `to`, and sums each group.
    fn carry(&mut self, gpu: &Gpu, groups: &[Vec<Span>], to: Option<usize>, summed: bool) -> Result<()> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (spans, group) in groups.iter().zip(0..) {
            let (start, end) = (done, done + spans.iter().map(|span| span.bytes).sum::<usize>());
            for span in spans {
                for offset in (0..span.bytes).step_by(PIECE_BYTES) {
                    let (bytes, to, starts_group) =
                        (PIECE_BYTES.min(span.bytes - offset), to.map_or(0, |to| to + done), (done == start).into());
                    done += bytes;
                    pieces.push(Piece {
                        from: span.address + offset,
                        to,
                        after: (end - done) / 2,
                        words: bytes as u32 / 2,
                        group,
                        starts_group,
                        unused: 0,
                    });
                }
            }
        }
        let checksums = if summed { self.checksums.zeroed(gpu, 4 * groups.len())? } else { 0 };
        let (list, count) = (self.pieces.upload(gpu, &pieces)?, pieces.len() as u32);
        // SAFETY: every piece lies in memory that this holds, or in the batch's records.
        unsafe {
            gpu.launch(
                &BYTES,
                c"carry",
                Launch::linear(pieces.len().div_ceil(8), 256),
                arguments![list, count, checksums],
            )
        }
    }

    fn read_checksums(&self, gpu: &Gpu, groups: &[Vec<Span>]) -> Result<Vec<u32>> {
        let remainders = self.checksums.download::<u32>(gpu, groups.len())?.into_iter().zip(groups);
        Ok(remainders
            .map(|(remainder, spans)| if spans.iter().any(|span| span.bytes > 0) { !remainder } else { 0 })
            .collect())
    }
}
