//! The local layer: all the work of one cell, fused. On a GPU a warp does it, in `cuda/steered_cell.cu`.

mod edges;
mod kriging;
mod lanes;
mod network;

use std::ffi::CStr;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
pub use edges::Edges;
use edges::Heard;
use kriging::Kriging;
pub use lanes::K;
use lanes::{Lanes, dot};
use network::{Activations, Heads};
pub use network::{CELL_OUTPUTS, EDGE_OUTPUTS, WIDTH, Weights};
use pulp::Simd;

use super::nodes::{Grids, Record};
use crate::Result;
use crate::device::Processor;
use crate::device::cuda::{Launch, Module, arguments, module};
use crate::reconstruct::access::Group;
use crate::reconstruct::sampling::hash;
use crate::reconstruct::tree::{self, Position, Search};
use crate::reconstruct::work::{Address, Worker, shares};

static KERNELS: Module = module!("steered_cell");
const WARPS_PER_BLOCK: usize = 4;
/// A result stays within its known points' range, widened on both sides by this share of it.
const OVERSHOOT: f32 = 0.5;

/// A kernel that gives each item a warp, or a CPU thread's SIMD lanes.
pub trait CellTask: Sync + Sized {
    const KERNEL: &CStr;
    const SHARE: usize;

    /// # Safety
    /// As for [`Worker::each`].
    unsafe fn run<S: Simd>(&self, simd: S, scratch: &mut Scratch, items: Range<usize>);

    /// # Safety
    /// As for [`Worker::each`].
    unsafe fn launch(self, worker: &Worker, count: usize) -> Result<()> {
        match worker.0.processor() {
            Processor::Cpu(cpu) => {
                cpu.map(shares(count, Self::SHARE), |items| cpu.arch().dispatch(Share(&self, items)));
                Ok(())
            }
            // Each block first copies the weights, so it should have many cells.
            Processor::Gpu(gpu) => unsafe {
                let launch = Launch::linear(count.div_ceil(WARPS_PER_BLOCK).min(4096), WARPS_PER_BLOCK * K);
                gpu.launch(&KERNELS, Self::KERNEL, launch, arguments![self, count])
            },
        }
    }
}

struct Share<'a, T>(&'a T, Range<usize>);

impl<T: CellTask> pulp::WithSimd for Share<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // SAFETY: by the contract of `launch`.
        unsafe { self.0.run(simd, &mut bytemuck::zeroed_box(), self.1) }
    }
}

#[derive(Zeroable)]
pub struct Scratch {
    heard: Heard,
    edges: Edges,
    activations: Activations,
    heads: Heads,
    kriging: Kriging,
}

/// Some cells, and all that they can listen to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Audience {
    pub grids: Grids,
    pub cells: Address<u32>,
    pub records: Address<Record<f32>>,
    pub tree: Address<tree::Group>,
    pub record_count: usize,
    pub group_count: usize,
}

impl Audience {
    #[inline(always)]
    unsafe fn listen<S: Simd>(&self, simd: S, s: &mut Scratch, search: &mut Search, at: Position, featured: bool) {
        unsafe {
            s.heard.gather(self.records.slice(self.record_count), &search.nearest(at).1);
            let wide = self.grids.wide.read(self.grids.frame.index(at));
            s.edges.describe(simd, (at, &self.grids.node(at), wide), &s.heard, featured);
        }
    }
}

/// Where each cell's uncertainty goes, and what it tends to far from any point.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Uncertainty {
    pub to: Group,
    pub scales: [f64; 5],
    /// Of the caller's variables over all known points.
    pub variances: [f32; 5],
    /// A cell's share of that variance starts at the first distance from a point, and is about half at the second.
    pub distances: [f32; 2],
}

/// Corrects the estimate of each cell in place.
#[repr(C)]
pub struct Refine {
    pub audience: Audience,
    /// Null for the untrained recipe.
    pub weights: Address<Weights>,
    /// Only read if `estimates_uncertainty` is set.
    pub uncertainty: Uncertainty,
    pub estimates_uncertainty: u32,
}

impl CellTask for Refine {
    const KERNEL: &CStr = c"refine_cells";
    const SHARE: usize = 1024;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, s: &mut Scratch, items: Range<usize>) {
        let Audience { grids, cells, tree, group_count, .. } = self.audience;
        let mut search = Search::new(unsafe { tree.slice(group_count) });
        for &cell in &unsafe { cells.slice(items.end) }[items] {
            let at = grids.own.position(cell);
            unsafe { self.audience.listen(simd, s, &mut search, at, !self.weights.is_null()) };
            if s.edges.cell.steered != 0 {
                s.activations.forward(simd, unsafe { &self.weights.slice(1)[0] }, &s.edges.features, &mut s.heads);
            } else {
                s.heads = Heads::zeroed();
            }
            let (correction, Heard(heard)) = (s.kriging.forward(simd, &s.edges, &s.heads), &s.heard);
            for (c, state) in unsafe { grids.states.get(grids.frame.index(at)) }.iter_mut().enumerate() {
                let (low, high) = Lanes::load(simd, &heard.node.state[c]).range();
                *state =
                    (*state + correction[c]).max(low - OVERSHOOT * (high - low)).min(high + OVERSHOOT * (high - low));
            }
            if self.estimates_uncertainty != 0 {
                let Uncertainty { to, scales, variances, distances } = self.uncertainty;
                let nearest = dot(simd, &s.edges.offsets, &s.edges.offsets).range().0.sqrt();
                let (remoteness, mut errors) = ((nearest - distances[0]).max(0.0) / (nearest + distances[1]), scales);
                for (c, error) in errors.iter_mut().enumerate() {
                    let variance = s.kriging.variance(simd, &heard.given[c]).max(0.0) + remoteness * variances[c];
                    *error *= f64::from(variance.sqrt());
                }
                unsafe { to.write(cell, errors) };
            }
        }
    }
}

/// The true correction of a cell, and the weight of its squared error.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Lesson {
    pub target: [f32; 5],
    pub weight: f32,
}

/// Makes a training example of each cell.
#[repr(C)]
pub struct Collect {
    pub audience: Audience,
    pub lessons: Address<Lesson>,
    pub examples: Address<Edges>,
}

impl CellTask for Collect {
    const KERNEL: &CStr = c"collect_examples";
    const SHARE: usize = 256;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, s: &mut Scratch, items: Range<usize>) {
        let Audience { grids, cells, tree, group_count, .. } = self.audience;
        let mut search = Search::new(unsafe { tree.slice(group_count) });
        for index in items {
            unsafe {
                self.audience.listen(simd, s, &mut search, grids.own.position(cells.read(index)), true);
                Lesson { target: s.edges.cell.target, weight: s.edges.cell.weight } = self.lessons.read(index);
                *self.examples.get(index) = s.edges;
            }
        }
    }
}

/// The weighted squared error of some examples, and its gradient.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Gradient {
    weights: Weights,
    loss: f32,
}

/// Draws a batch of examples, and finds a [`Gradient`] for each run of `run` of them.
#[repr(C)]
pub struct Learn {
    pub examples: Address<Edges>,
    pub weights: Address<Weights>,
    pub gradients: Address<Gradient>,
    pub example_count: u64,
    pub seed: u64,
    /// 1 on a GPU.
    pub run: usize,
    pub share: f32,
}

impl CellTask for Learn {
    const KERNEL: &CStr = c"learn_examples";
    const SHARE: usize = 2;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, s: &mut Scratch, items: Range<usize>) {
        let (examples, weights) =
            unsafe { (self.examples.slice(self.example_count as usize), &self.weights.slice(1)[0]) };
        for item in items {
            let total = unsafe { self.gradients.get(item) };
            *total = Gradient::zeroed();
            for draw in item * self.run..(item + 1) * self.run {
                let edges = &examples[(hash(self.seed, draw as u64) % self.example_count) as usize];
                if edges.cell.steered == 0 {
                    continue;
                }
                s.activations.forward(simd, weights, &edges.features, &mut s.heads);
                let (mut gradient, weight) = (s.kriging.forward(simd, edges, &s.heads), edges.cell.weight * self.share);
                for (value, target) in gradient.iter_mut().zip(edges.cell.target) {
                    total.loss += weight * (*value - target).powi(2);
                    *value = 2.0 * weight * (*value - target);
                }
                let mut heads = Heads::zeroed();
                s.kriging.backward(simd, edges, &s.heads, gradient, &mut heads);
                s.activations.backward(simd, weights, &edges.features, &mut heads, &mut total.weights);
            }
        }
    }
}
