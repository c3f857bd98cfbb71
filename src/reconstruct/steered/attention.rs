//! The global layer: linear attention over all known points with the kernel (1 + d/l) exp(-d/l) along each axis.
//!
//! Along a line the kernel is a two-pole recursion run both ways, so it costs the same for each cell on any grid, and
//! ranks need only pass each other the recursion's state at the ends of their lines.

use std::ffi::CStr;

use super::KERNELS;
use super::problem::{Point, Problem, count_points};
use crate::Result;
use crate::device::cuda::Module;
use crate::reconstruct::team::{Block, Team};
use crate::reconstruct::variables::{State, moments};
use crate::reconstruct::work::{Address, Array, Task, Worker};

const SWEEPS: usize = 12;
/// Keeps the recursion out of subnormal numbers, which some processors are very slow at.
const TINY: f32 = 1e-33;
/// Where all the points together weigh less than this, the guess fades to their mean.
const FAINTEST: f32 = 1e-22;
/// Cells further apart than so many lengths have less weight than that.
const REACH: f32 = 64.0;

/// The kernel's length for this share of known cells, which is about their spacing.
pub fn length(team: &Team, points: usize) -> f32 {
    let axes = team.whole.shape.iter().filter(|&&n| n > 1).count().max(1);
    let spacing = (team.whole.cells() as f64 / points as f64).powf(1.0 / axes as f64);
    (1.5 * 0.1f64.cbrt() * spacing) as f32
}

/// Writes the first guess for this rank's cells into `states`, which covers `frame`.
pub fn first_guess(
    worker: &Worker,
    team: &Team,
    (problem, points): (&Problem, &Array<Point>),
    frame: Block,
    states: &Array<State>,
) -> Result<()> {
    let (cells, length) = (team.own.cells(), length(team, count_points(team, points.len())?));
    let mean = moments(team, &problem.points.iter().map(|p| p.state).collect::<Vec<_>>())?.0.map(|mean| mean as f32);
    let (sources, attended, total) = (worker.zeros(5 * cells)?, worker.array(5 * cells)?, worker.zeros(cells)?);
    let earlier = worker.array::<State>(points.len())?;
    // A guess is the attention of one coefficient for each point, so the sweeps' momentum is kept at the points.
    let mut sweep = Sweep {
        points: points.at(),
        sources: sources.at(),
        attended: attended.at(),
        total: total.at(),
        earlier: earlier.at(),
        mean,
        stage: Stage::Start,
    };
    // The states are free until the end, and hold what lies between two axes.
    let filter = Filter { worker, team, length, spare: states.at().cast() };
    // SAFETY: each array has a place for every cell or point.
    unsafe {
        worker.each(points.len(), sweep)?;
        filter.apply(total.at(), attended.at(), 1)?;
        worker.copy(total.at(), attended.at(), cells)?;
        filter.apply(sources.at(), attended.at(), 5)?;
        sweep.stage = Stage::Correct;
        for _ in 0..SWEEPS {
            worker.each(points.len(), sweep)?;
            filter.apply(sources.at(), attended.at(), 5)?;
        }
        let finish = Finish { sweep, states: states.at(), own: team.own, frame, known: 0 };
        worker.each(cells, finish)?;
        worker.each(points.len(), Finish { known: 1, ..finish })
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Stage {
    Start,
    Correct,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Sweep {
    points: Address<Point>,
    sources: Address<f32>,
    attended: Address<f32>,
    total: Address<f32>,
    earlier: Address<State>,
    mean: State,
    stage: Stage,
}

impl Sweep {
    #[inline(always)]
    unsafe fn guess(&self, cell: usize) -> State {
        let (sums, total) = unsafe { (*self.attended.cast::<State>().get(cell), *self.total.get(cell) + FAINTEST) };
        std::array::from_fn(|c| sums[c] / total + self.mean[c])
    }
}

impl Task for Sweep {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"sweep_points");

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        unsafe {
            let (point, earlier) = (self.points.get(index), self.earlier.get(index));
            let (cell, source) = (point.cell as usize, self.sources.cast::<State>().get(point.cell as usize));
            if self.stage == Stage::Start {
                *source = std::array::from_fn(|c| point.state[c] - self.mean[c]);
                (*earlier, *self.total.get(cell)) = (*source, 1.0);
            } else {
                let guess = self.guess(cell);
                let next = |c: usize| source[c] + 0.8 * (source[c] - earlier[c]) + 2.8 * (point.state[c] - guess[c]);
                (*source, *earlier) = (std::array::from_fn(next), *source);
            }
        }
    }
}

/// Writes the guess at every cell, or the state at every known point.
#[derive(Clone, Copy)]
#[repr(C)]
struct Finish {
    sweep: Sweep,
    states: Address<State>,
    own: Block,
    frame: Block,
    known: u32,
}

impl Task for Finish {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"finish_guess");

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        unsafe {
            let point = (self.known != 0).then(|| self.sweep.points.get(index));
            let (cell, state) = point.map_or_else(|| (index as u32, self.sweep.guess(index)), |p| (p.cell, p.state));
            *self.states.get(self.frame.index(self.own.position(cell))) = state;
        }
    }
}

/// The recursion's two sums, going up a line and then going down it.
type Carry = [[f32; 2]; 2];

struct Filter<'a> {
    worker: &'a Worker,
    team: &'a Team<'a>,
    length: f32,
    spare: Address<f32>,
}

impl Filter<'_> {
    unsafe fn apply(&self, input: Address<f32>, output: Address<f32>, channels: usize) -> Result<()> {
        let (shape, worker) = (self.team.own.extents(), self.worker);
        for (axis, (input, output)) in
            [(input, output), (output, self.spare), (self.spare, output)].into_iter().enumerate()
        {
            let inner = shape[axis + 1..].iter().product::<usize>() * channels;
            let (lines, none) = (shape[..axis].iter().product::<usize>() * inner, Address::NULL);
            let (slope, decay) = (self.length.recip(), (-self.length.recip()).exp());
            let pass =
                Attend { input, output, incoming: none, outgoing: none, cells: shape[axis], inner, slope, decay };
            if self.team.blocks.iter().all(|block| block.shape[axis] == self.team.whole.shape[axis]) {
                unsafe { worker.each(lines, pass)? };
                continue;
            }
            let outgoing = worker.array(lines)?;
            unsafe { worker.each(lines, Attend { outgoing: outgoing.at(), ..pass })? };
            let incoming = worker.upload(&self.exchange(axis, channels, &outgoing.to_vec()?)?)?;
            unsafe { worker.each(lines, Attend { incoming: incoming.at(), ..pass })? };
        }
        Ok(())
    }

    /// The states with which this rank's lines start, from those with which each rank's own cells leave theirs.
    fn exchange(&self, axis: usize, channels: usize, outgoing: &[Carry]) -> Result<Vec<Carry>> {
        let flat = |mut block: Block| {
            (block.start[axis], block.shape[axis]) = (0, 1);
            block
        };
        let (own, face) = (self.team.own, flat(self.team.own));
        let peers = self.team.others().filter_map(|(rank, block)| {
            let (shared, above) = (flat(block).overlap(&face), block.start[axis] > own.start[axis]);
            let gap = (block.start[axis] - own.end()[axis]).max(own.start[axis] - block.end()[axis]) as f32;
            (shared.cells() > 0 && gap < REACH * self.length).then_some((rank, shared, usize::from(above), gap))
        });
        let peers: Vec<_> = peers.collect();
        let lines = |shared: Block| {
            let firsts = (0..shared.cells() as u32).map(move |cell| face.index(shared.position(cell)) * channels);
            firsts.flat_map(|first| first..first + channels)
        };
        let message = |&(rank, shared, above, _): &(_, _, usize, _)| {
            (rank, lines(shared).map(|l| outgoing[l][1 - above]).collect())
        };
        let sources: Vec<_> = peers.iter().map(|peer| peer.0).collect();
        let received = self.team.swap::<[f32; 2]>(&peers.iter().map(message).collect::<Vec<_>>(), &sources)?;
        let mut incoming = vec![Carry::default(); outgoing.len()];
        for ((_, shared, above, gap), states) in peers.into_iter().zip(received) {
            let decay = (-gap / self.length).exp();
            for (line, [sum, moment]) in lines(shared).zip(states) {
                incoming[line][above][0] += decay * sum;
                incoming[line][above][1] += decay * (moment + gap * sum);
            }
        }
        Ok(incoming)
    }
}

/// Filters along the middle axis of an array of any number of slabs, `cells` rows and `inner` columns.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attend {
    input: Address<f32>,
    output: Address<f32>,
    incoming: Address<Carry>,
    outgoing: Address<Carry>,
    cells: usize,
    inner: usize,
    slope: f32,
    decay: f32,
}

impl Attend {
    /// Filters `N` lines that lie side by side.
    #[inline(always)]
    unsafe fn lines<const N: usize>(&self, line: usize) {
        let first = line / self.inner * self.inner * self.cells + line % self.inner;
        for way in 0..2 {
            let (mut sums, mut moments) = ([0.0; N], [0.0; N]);
            for i in (0..N).filter(|_| !self.incoming.is_null()) {
                [sums[i], moments[i]] = unsafe { self.incoming.get(line + i)[way] };
            }
            for step in 0..self.cells {
                let at = first + if way == 0 { step } else { self.cells - 1 - step } * self.inner;
                let input = unsafe { self.input.skip(at).cast::<[f32; N]>().read(0) };
                let output = unsafe { self.output.skip(at).cast::<[f32; N]>().get(0) };
                let own = if way == 0 { input } else { *output };
                for i in 0..N {
                    let carried = self.decay * sums[i] + TINY;
                    moments[i] = self.decay * moments[i] + carried;
                    (sums[i], output[i]) = (carried + input[i], own[i] + (self.slope * moments[i] + carried));
                }
            }
            for i in (0..N).filter(|_| !self.outgoing.is_null()) {
                unsafe { self.outgoing.get(line + i)[way] = [sums[i], moments[i]] };
            }
        }
    }
}

impl Task for Attend {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"attend_lines");
    const SHARE: usize = 1280;

    #[inline(always)]
    unsafe fn at(&self, line: usize) {
        unsafe { self.lines::<1>(line) }
    }

    #[inline(always)]
    unsafe fn run(&self, mut lines: std::ops::Range<usize>) {
        while !lines.is_empty() {
            let line = lines.start;
            lines.start += unsafe {
                match lines.len().min(self.inner - line % self.inner) {
                    32.. => (self.lines::<32>(line), 32).1,
                    5.. => (self.lines::<5>(line), 5).1,
                    _ => (self.at(line), 1).1,
                }
            };
        }
    }
}
