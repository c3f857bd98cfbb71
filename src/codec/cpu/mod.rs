//! The codec's kernels on the CPU: a thread takes a tile, and SIMD lanes take its rows.

// Loops over lanes index several rows at once, which iterators would only obscure.
#![allow(clippy::needless_range_loop)]

mod cells;
mod classes;
mod coder;
mod coefficients;
mod detail;
mod divergence;
mod gram;
mod interpolation;
mod isa;
mod lanes;
mod lattice;
mod predictor;
mod rans;
mod rows;
mod scratch;
mod survey;
mod transform;
mod vector;

use std::collections::BTreeSet;

use self::coder::Coder;
use self::divergence::Place;
use self::isa::simd;
use self::lanes::Row;
use self::lattice::{Part, Shared};
use self::rans::{Lookup, State};
use self::scratch::Plane;
use super::backend::*;
use super::grid::LANES;
use super::mapping::{Mapping, Survey};
use super::model::interpolation::{SAMPLE_COLUMNS, SAMPLES_PER_PROBE};
use super::model::tables::Tables;
use super::texture::Roughness;
use crate::Result;
use crate::device::{Cpu, zeroed};

/// Memory comes quickest in long runs, so some kernels take a row of each of up to this many tiles in turn.
const SIDE_BY_SIDE: usize = 4;

/// One tile's share of a kernel. Planes that the batch lacks are empty.
struct Job<'a> {
    room: &'a Room,
    pass: &'a Pass,
    tile: &'a Tile,
    coder: Coder<'a>,
    values: &'a mut [Row],
    references: [&'a [Row]; 2],
    extra: [&'a mut [Row]; 2],
    classes: &'a mut [[u8; LANES]],
}

pub struct CpuBackend {
    cpu: Cpu,
    room: Room,
    tiles: Vec<Tile>,
    states: Vec<State>,
    planes: [Plane; 5],
    classes: Vec<[u8; LANES]>,
    lattices: Plane,
    lookup: Box<Lookup>,
    queue: Vec<(Pass, Kernel)>,
    samples: Vec<f32>,
    sample_pitch: usize,
    packed: Vec<Vec<u16>>,
}

/// Runs a kernel that needs no other tile's work since the last flush. Each arm is compiled apart.
fn run_on_tile(job: &mut Job, kernel: &Kernel, plans: &[predictor::Plan]) {
    let (cpu, coding) = (job.coder.cpu, job.tile.coding);
    macro_rules! typed {
        (|$isa:pat_param| $module:ident::$kernel:ident $arguments:tt) => {
            match job.pass.cells.double {
                0 => simd!(cpu, |$isa| $module::$kernel::<f32> $arguments),
                _ => simd!(cpu, |$isa| $module::$kernel::<f64> $arguments),
            }
        };
    }
    match (kernel, coding.mode) {
        (Kernel::Load, _) => typed!(|_| cells::load(job)),
        (Kernel::Classes, _) if coding.mixed != 0 => typed!(|_| classes::code(job)),
        (Kernel::Predict(weights), mode::PREDICTOR) => simd!(cpu, |isa| predictor::code(isa, job, weights, plans)),
        (Kernel::Analyse { guess, matrices }, mode::TRANSFORM) => {
            simd!(cpu, |isa| transform::analyse(isa, job, *guess, matrices))
        }
        (Kernel::Coefficients { step, gains }, mode::TRANSFORM) => {
            simd!(cpu, |isa| coefficients::code(isa, job, *step, gains.as_deref()))
        }
        (Kernel::Synthesise(matrices), mode::TRANSFORM) => simd!(cpu, |isa| transform::synthesise(isa, job, matrices)),
        (Kernel::Fix { step }, mode::TRANSFORM) => typed!(|isa| coefficients::fix(isa, job, *step)),
        (Kernel::Store, _) => typed!(|_| cells::store(job)),
        (Kernel::Detail { measure }, _) => typed!(|_| detail::code(job, *measure)),
        (Kernel::Verbatim, _) => typed!(|_| cells::verbatim(job)),
        _ => {}
    }
}

impl CpuBackend {
    pub fn new(cpu: Cpu) -> Self {
        let (room, planes, lattices, queue) = Default::default();
        let (tiles, states, classes, samples, packed) = Default::default();
        let lookup = bytemuck::zeroed_box();
        Self { cpu, room, tiles, states, planes, classes, lattices, lookup, queue, samples, sample_pitch: 0, packed }
    }

    /// Drops kernels that a call left queued by unwinding, since their field may be gone.
    pub fn forget_queue(&mut self) {
        self.queue.clear();
    }

    /// Runs all the queued kernels on one tile after another, so that a tile stays in cache. With `max_turns`,
    /// its coders are packed too.
    fn flush(&mut self, max_turns: Option<u32>) {
        let queue = std::mem::take(&mut self.queue);
        if queue.is_empty() && max_turns.is_none() {
            return;
        }
        let plans = queue.iter().map(|(pass, kernel)| {
            let Kernel::Predict(weights) = kernel else { return Vec::new() };
            let predicted = self.tiles_of(pass).iter().filter(|tile| tile.coding.mode == mode::PREDICTOR);
            self.cpu.map(
                predicted.map(|tile| (tile.extents(), tile.coding.style)).collect::<BTreeSet<_>>(),
                |(size, style)| predictor::Plan::new(weights, size, style),
            )
        });
        let (plans, shared): (Vec<_>, _) = (plans.collect(), &self.shared());
        let (cpu, room, lookup, tiles) = (&self.cpu, &self.room, &*self.lookup, &self.tiles);
        let (count, rows) = (room.tiles as usize, room.rows as usize);
        let mut planes = self.planes.each_mut().map(|plane| plane.rows_mut().chunks_exact_mut(rows));
        let mut states: Vec<_> = self.states[..tiles.len()].chunks_mut(count).map(|member| member.iter_mut()).collect();
        let mut classes = self.classes.chunks_exact_mut(rows);
        let shares = (0..count).map(|index| {
            let planes = planes.each_mut().map(|plane| plane.next().unwrap_or_default());
            let states: Vec<_> = states.iter_mut().filter_map(Iterator::next).collect();
            (index, planes, states, classes.next().unwrap_or_default())
        });
        let mut shares: Vec<_> = shares.collect();
        let interpolates = queue.iter().any(|(_, kernel)| matches!(kernel, Kernel::Interpolate(_)));
        let teams = shares.chunk_by_mut(|a, b| interpolates && tiles[a.0].is_followed_by(&tiles[b.0]));
        cpu.map(teams.flat_map(|team| team.chunks_mut(SIDE_BY_SIDE)), |team| {
            for ((pass, kernel), plans) in queue.iter().zip(&plans) {
                let jobs = team.iter_mut().map(|(index, planes, states, classes)| {
                    let (member, mut planes) = (pass.member as usize, planes.each_mut().map(|plane| &mut **plane));
                    let mut take = |plane: u32| std::mem::take(&mut planes[plane as usize]);
                    Job {
                        room,
                        pass,
                        tile: &tiles[member * count + *index],
                        coder: Coder { state: states[member], lookup, cpu, encoding: room.encoding != 0 },
                        values: take(pass.values[0]),
                        extra: pass.extra.map(&mut take),
                        references: [1, 2].map(|back| &*take(pass.values[back])),
                        classes,
                    }
                });
                match kernel {
                    Kernel::Interpolate(stage) => {
                        let mut jobs: Vec<_> = jobs.filter(|job| stage.level >= job.tile.finest_needed).collect();
                        simd!(cpu, |isa| interpolation::code(isa, &mut jobs, stage, *shared));
                    }
                    _ => jobs.for_each(|mut job| run_on_tile(&mut job, kernel, plans)),
                }
            }
            for (state, max_turns) in team.iter_mut().flat_map(|share| &mut share.2).zip(max_turns.into_iter().cycle())
            {
                simd!(cpu, |isa| state.pack(isa, lookup, max_turns));
            }
        });
    }

    /// Runs a kernel that writes one plane of each tile, and may read the others of any tile.
    fn across(&mut self, pass: &Pass, written: u32, kernel: impl Fn(&Cpu, Place, &[Plane], &mut [Row]) + Sync) {
        self.flush(None);
        let mut plane = std::mem::take(&mut self.planes[written as usize]);
        let tiles = self.tiles_of(pass).iter().zip(plane.rows_mut().chunks_mut(self.room.rows as usize));
        let (cpu, room, planes) = (&self.cpu, &self.room, &self.planes);
        cpu.map(tiles, |(tile, rows)| kernel(cpu, Place { room, tile }, planes, rows));
        self.planes[written as usize] = plane;
    }

    fn tiles_of(&self, pass: &Pass) -> &[Tile] {
        &self.tiles[(pass.member * self.room.tiles) as usize..][..self.room.tiles as usize]
    }

    fn plane_of(&self, plane: u32, tile: u32) -> &[Row] {
        let rows = self.room.rows as usize;
        self.planes[plane as usize].rows().get(tile as usize * rows..(tile as usize + 1) * rows).unwrap_or_default()
    }

    fn shared(&mut self) -> Shared {
        Shared(self.lattices.rows_mut().as_mut_ptr().cast())
    }
}

impl Backend for CpuBackend {
    fn appetite(&self) -> usize {
        16 * self.cpu.threads()
    }

    fn survey(&mut self, tiles: &[Tile], cells: &Cells, fill: f64, thorough: bool) -> Result<Vec<Survey>> {
        let side_by_side = tiles.chunk_by(Tile::is_followed_by).flat_map(|run| run.chunks(SIDE_BY_SIDE));
        let surveys = self.cpu.map(side_by_side, |tiles| match cells.double {
            0 => simd!(self.cpu, |_| survey::extremes::<f32>(tiles, cells, fill, thorough)),
            _ => simd!(self.cpu, |_| survey::extremes::<f64>(tiles, cells, fill, thorough)),
        });
        Ok(surveys.concat())
    }

    fn roughness(&mut self, tiles: &[Tile], cells: &Cells, mapping: &Mapping) -> Result<Vec<Roughness>> {
        Ok(self.cpu.map(tiles, |tile| match cells.double {
            0 => simd!(self.cpu, |_| survey::roughness::<f32>(tile, cells, mapping)),
            _ => simd!(self.cpu, |_| survey::roughness::<f64>(tile, cells, mapping)),
        }))
    }

    fn set_tables(&mut self, tables: &Tables) -> Result<()> {
        self.lookup.set(tables);
        Ok(())
    }

    fn reserve(&mut self, room: &Room) -> Result<()> {
        self.flush(None);
        let rows = room.tiles as usize * room.rows as usize;
        self.planes[..room.planes as usize].iter_mut().try_for_each(|plane| plane.reserve(rows * LANES))?;
        self.lattices.reserve(room.blocks as usize * room.lattices as usize)?;
        if room.has_classes != 0 && self.classes.len() < rows {
            self.classes = zeroed(rows)?;
        }
        self.packed.clear();
        self.room = *room;
        Ok(())
    }

    fn open(&mut self, tiles: &[Tile]) -> Result<()> {
        self.flush(None);
        tiles.clone_into(&mut self.tiles);
        self.states.resize_with(self.states.len().max(tiles.len()), State::default);
        for (tile, state) in tiles.iter().zip(&mut self.states) {
            state.start_writing((self.room.encoding * self.room.records) as usize);
            // The bytes are copied now, since queued kernels may outlive them.
            if self.room.encoding == 0 {
                // SAFETY: the address lies in a chunk that was admitted, and the caller still holds.
                let bytes =
                    unsafe { Span { address: tile.address as usize, bytes: tile.coding.bytes as usize }.on_host() };
                // A verbatim stream has no planes, and nothing to decode.
                match self.room.planes {
                    0 => state.words = bytemuck::pod_collect_to_vec(bytes),
                    _ => state.start_reading(bytes, tile.coding.ways_log2),
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, pass: &Pass, kernel: Kernel) -> Result<()> {
        let transformed = |place: &Place| place.tile.coding.mode == mode::TRANSFORM;
        match &kernel {
            Kernel::Divergence(divergence) => self.across(pass, pass.extra[1], |cpu, place, planes, sums| {
                if divergence.terms == 3 || transformed(&place) {
                    simd!(cpu, |isa| place.divergence(isa, planes, divergence, sums));
                }
            }),
            Kernel::Project(taps) => self.across(pass, pass.values[0], |cpu, place, planes, values| {
                if transformed(&place) {
                    simd!(cpu, |isa| place.project(isa, planes[pass.extra[1] as usize].rows(), taps, values));
                }
            }),
            _ => {
                // A stage reads what its neighbours wrote in the last one.
                if matches!(kernel, Kernel::Interpolate(_))
                    && self.queue.iter().any(|(_, queued)| matches!(queued, Kernel::Interpolate(_)))
                {
                    self.flush(None);
                }
                self.queue.push((*pass, kernel));
            }
        }
        Ok(())
    }

    fn planes(&mut self) -> Result<Vec<usize>> {
        self.flush(None);
        Ok(self.planes.iter_mut().map(|plane| plane.rows_mut().as_mut_ptr().expose_provenance()).collect())
    }

    fn sample(&mut self, probes: &[Probe], sampler: Sampler) -> Result<()> {
        self.flush(None);
        let (shared, mut samples) = (&self.shared(), std::mem::take(&mut self.samples));
        let each;
        (self.sample_pitch, each) = match sampler {
            Sampler::Planes(columns) => (columns.len(), columns.len()),
            Sampler::Stage(..) => (SAMPLE_COLUMNS, SAMPLE_COLUMNS * SAMPLES_PER_PROBE),
        };
        // Longer samples from before stay, so that their room is not cleared again.
        samples.resize(samples.len().max(probes.len() * each), 0.0);
        self.cpu.map(probes.chunks(256).zip(samples.chunks_mut(256 * each)), |(probes, samples)| match sampler {
            Sampler::Planes(columns) => gram::sample(&self.planes, self.room.rows, probes, columns, samples),
            Sampler::Stage(pass, stage) => {
                for (probe, sample) in probes.iter().zip(samples.chunks_mut(each)) {
                    let tile = &self.tiles_of(pass)[probe.tile as usize];
                    let planes = [pass.values[0], pass.extra[0], pass.extra[1]].map(|p| self.plane_of(p, probe.tile));
                    let (part, reach) = (Part::new(&self.room, tile, stage, *shared), pass.mapping.reach);
                    simd!(self.cpu, |isa| interpolation::sample(isa, &part, reach, planes, probe.cell, sample));
                }
            }
        });
        self.samples = samples;
        Ok(())
    }

    fn gram(&mut self, gram: &Gram) -> Result<Vec<f64>> {
        let (pitch, length) = (self.sample_pitch, gram.samples.div_ceil(GRAM_PARTS));
        let runs = self.samples.chunks(gram.samples * pitch).take(gram.runs);
        let parts = self.cpu.map(runs.flat_map(|run| run.chunks(length * pitch)), |part| {
            simd!(self.cpu, |_| gram::part(gram, part, pitch))
        });
        Ok(parts.chunks(gram.samples.div_ceil(length)).flat_map(|parts| gram::total(gram.columns, parts)).collect())
    }

    fn count(&mut self, counts: &mut [Counts]) -> Result<bool> {
        self.flush(None);
        self.cpu.map(counts.iter_mut().zip(0..), |(counts, group)| {
            self.tiles
                .iter()
                .zip(&self.states)
                .filter(|(tile, _)| tile.group == group)
                .for_each(|(_, state)| simd!(self.cpu, |isa| state.count(isa, counts)));
        });
        Ok(true)
    }

    fn pack(&mut self, max_turns: u32) -> Result<Option<Vec<Packed>>> {
        self.flush(Some(max_turns));
        let packed = self.states[..self.tiles.len()].iter_mut().map(|state| {
            self.packed.push(std::mem::take(&mut state.words));
            Packed { handle: self.packed.len() as u64 - 1, ..state.packed }
        });
        Ok(Some(packed.collect()))
    }

    fn emit(&mut self, groups: &[Vec<Packed>], address: usize) -> Result<Vec<u32>> {
        let mut next = std::ptr::with_exposed_provenance_mut::<u8>(address);
        let checksums = groups.iter().map(|tiles| {
            let mut hasher = crc32fast::Hasher::new();
            for bytes in tiles.iter().map(|tile| bytemuck::cast_slice::<u16, u8>(&self.packed[tile.handle as usize])) {
                hasher.update(bytes);
                // SAFETY: the caller has room for all the tiles.
                unsafe { next.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                next = next.wrapping_add(bytes.len());
            }
            hasher.finalize()
        });
        Ok(checksums.collect())
    }

    fn admit(&mut self, chunks: &[Span]) -> Result<Vec<(u64, u32)>> {
        // SAFETY: the caller holds the chunks in host memory.
        Ok(self.cpu.map(chunks, |chunk| (chunk.address as u64, crc32fast::hash(unsafe { chunk.on_host() }))))
    }

    fn finish(&mut self) -> Result<()> {
        self.flush(None);
        Ok(())
    }
}

impl Span {
    /// # Safety
    /// The bytes must be readable host memory for `'a`.
    unsafe fn on_host<'a>(self) -> &'a [u8] {
        if self.bytes == 0 {
            &[]
        } else {
            unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.bytes) }
        }
    }
}
