//! The features of each cell: the estimate, its blur and gradient, and structure tensors at two scales.
//! `cuda/steered/nodes.cuh` has the same layouts and kernels.

use std::ffi::CStr;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::KERNELS;
use super::problem::Point;
use crate::Result;
use crate::device::cuda::Module;
use crate::reconstruct::team::Block;
use crate::reconstruct::tree::Position;
use crate::reconstruct::variables::State;
use crate::reconstruct::work::{Address, Array, Task, Worker};

const WIDEST_BLUR: usize = 12;
/// How far a cell's features reach.
pub const HALO: i32 = WIDEST_BLUR as i32 + 1;

/// xx, yy, zz, xy, xz and yz.
pub type Symmetric = [f32; 6];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Node<T> {
    pub state: [T; 5],
    pub blurred: [T; 5],
    pub slope: [[T; 5]; 3],
    pub fine: [T; 6],
}

/// What a known point tells the cells that listen to it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record<T> {
    pub node: Node<T>,
    pub change: [T; 5],
    /// The change, less what the solver's fluxes make of the estimate.
    pub residual: [T; 5],
    pub given: [T; 5],
    pub position: [T; 3],
    /// Makes the size a multiple of 16 bytes.
    unused: [T; 3],
}

// SAFETY: a record is nothing but `T`s.
unsafe impl<T: Zeroable> Zeroable for Record<T> {}
unsafe impl<T: Pod> Pod for Record<T> {}

/// The change of a state that a small change of the conserved variables causes.
#[inline(always)]
pub fn state_change([density, u, v, w, energy]: State, change: [f32; 5]) -> State {
    let [du, dv, dw] = [(u, 1), (v, 2), (w, 3)].map(|(speed, c)| (change[c] - speed * change[0]) / density);
    let total = (change[4] - change[0] * (energy + 0.5 * (u * u + v * v + w * w))) / density;
    [change[0], du, dv, dw, total - (u * du + v * dv + w * dw)]
}

/// The grids of features, which all cover `frame`, as kernels take them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Grids {
    pub states: Address<State>,
    blurred: Address<State>,
    fine: Address<Symmetric>,
    pub wide: Address<Symmetric>,
    pub own: Block,
    pub frame: Block,
}

impl Grids {
    #[inline(always)]
    unsafe fn slope(&self, of: Address<State>, at: Position) -> [State; 3] {
        let mut slope = [[0.0; 5]; 3];
        for (axis, slope) in slope.iter_mut().enumerate() {
            let (mut below, mut above) = (at, at);
            (below[axis], above[axis]) = (at[axis] - 1, at[axis] + 1);
            let (below, above) = unsafe { (of.read(self.frame.index(below)), of.read(self.frame.index(above))) };
            *slope = std::array::from_fn(|c| 0.5 * (above[c] - below[c]));
        }
        slope
    }

    #[inline(always)]
    pub unsafe fn node(&self, at: Position) -> Node<f32> {
        let index = self.frame.index(at);
        unsafe {
            let (state, blurred, fine) = (self.states.read(index), self.blurred.read(index), self.fine.read(index));
            Node { state, blurred, slope: self.slope(self.blurred, at), fine }
        }
    }
}

pub struct Nodes {
    pub grids: Grids,
    _memory: (Array<State>, [Array<Symmetric>; 2]),
}

impl Nodes {
    /// The features are right for the cells of `own`, if `frame` reaches [`HALO`] cells past it or ends with the grid.
    pub fn new(worker: &Worker, states: &Array<State>, own: Block, frame: Block) -> Result<Self> {
        let cells = frame.cells();
        let (blurred, [fine, wide]) = (worker.array::<State>(cells)?, [worker.array(cells)?, worker.array(cells)?]);
        let (products, spare) = (worker.array::<Symmetric>(cells)?, worker.array::<Symmetric>(cells)?);
        let grids = Grids { states: states.at(), blurred: blurred.at(), fine: fine.at(), wide: wide.at(), own, frame };
        let blur = |input: Address<f32>, output: Address<f32>, channels: usize, sigma: f32| -> Result<()> {
            let (shape, spare, reach) = (frame.extents(), spare.at().cast(), (4.5 * sigma).ceil() as usize);
            let taps = std::array::from_fn(|d| (-0.5 * (d as f32 / sigma).powi(2)).exp());
            for (axis, (input, output)) in [(input, output), (output, spare), (spare, output)].into_iter().enumerate() {
                let inner = shape[axis + 1..].iter().product::<usize>() * channels;
                // SAFETY: each array holds the frame.
                unsafe {
                    worker.each(cells * channels, Blur { input, output, cells: shape[axis], inner, reach, taps })?
                };
            }
            Ok(())
        };
        blur(states.at().cast(), blurred.at().cast(), 5, 1.0)?;
        // SAFETY: each array holds the frame.
        unsafe { worker.each(cells, Products { grids, products: products.at() })? };
        blur(products.at().cast(), fine.at().cast(), 6, 1.2)?;
        blur(products.at().cast(), wide.at().cast(), 6, 2.5)?;
        Ok(Self { grids, _memory: (blurred, [fine, wide]) })
    }

    /// `balances` has the solver's rate of change at each point, if the points' own changes are given.
    pub fn records(
        &self,
        worker: &Worker,
        points: &Array<Point>,
        balances: Option<&Array<[f32; 5]>>,
    ) -> Result<Array<Record<f32>>> {
        let (records, balances) = (worker.array(points.len())?, balances.map_or(Address::NULL, Array::at));
        let describe = Describe { grids: self.grids, points: points.at(), balances, records: records.at() };
        // SAFETY: the points are cells of the block.
        unsafe { worker.each(points.len(), describe) }.map(|()| records)
    }

    /// The estimate at some cells, and the trace of the fine tensor.
    pub fn probe(&self, worker: &Worker, cells: &[u32]) -> Result<Vec<[f32; 6]>> {
        let (cells, probes) = (worker.upload(cells)?, worker.array(cells.len())?);
        // SAFETY: these are cells of the block.
        unsafe { worker.each(cells.len(), Probe { grids: self.grids, cells: cells.at(), probes: probes.at() })? };
        probes.to_vec()
    }
}

/// A Gaussian blur along the middle axis of an array of any number of slabs, `cells` rows and `inner` columns.
#[repr(C)]
struct Blur {
    input: Address<f32>,
    output: Address<f32>,
    cells: usize,
    inner: usize,
    reach: usize,
    taps: [f32; WIDEST_BLUR + 1],
}

impl Blur {
    /// Blurs `N` values of one row.
    #[inline(always)]
    unsafe fn values<const N: usize>(&self, first: usize, row: usize) {
        let (mut sums, mut total) = ([0.0; N], 0.0);
        for other in row.saturating_sub(self.reach)..self.cells.min(row + self.reach + 1) {
            let input = self.input.skip(first + other * self.inner - row * self.inner).cast::<[f32; N]>();
            let (input, tap) = (unsafe { input.read(0) }, self.taps[row.abs_diff(other)]);
            for (sum, value) in sums.iter_mut().zip(input) {
                *sum += tap * value;
            }
            total += tap;
        }
        unsafe { *self.output.skip(first).cast().get(0) = sums.map(|sum| sum * total.recip()) };
    }
}

impl Task for Blur {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"blur_values");
    const SHARE: usize = 30 << 10;

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        unsafe { self.values::<1>(index, index / self.inner % self.cells) }
    }

    #[inline(always)]
    unsafe fn run(&self, mut values: Range<usize>) {
        while !values.is_empty() {
            let (first, row) = (values.start, values.start / self.inner % self.cells);
            values.start += unsafe {
                match values.len().min(self.inner - first % self.inner) {
                    32.. => (self.values::<32>(first, row), 32).1,
                    6.. => (self.values::<6>(first, row), 6).1,
                    5 => (self.values::<5>(first, row), 5).1,
                    _ => (self.at(first), 1).1,
                }
            };
        }
    }
}

/// The structure tensor before it is blurred.
#[repr(C)]
struct Products {
    grids: Grids,
    products: Address<Symmetric>,
}

impl Task for Products {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"slope_products");

    #[inline(always)]
    unsafe fn at(&self, cell: usize) {
        let slope = unsafe { self.grids.slope(self.grids.states, self.grids.frame.position(cell as u32)) };
        let product = |(a, b): (usize, usize)| (0..5).map(|c| slope[a][c] * slope[b][c]).sum();
        unsafe { *self.products.get(cell) = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)].map(product) };
    }
}

#[repr(C)]
struct Describe {
    grids: Grids,
    points: Address<Point>,
    balances: Address<[f32; 5]>,
    records: Address<Record<f32>>,
}

impl Task for Describe {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"describe_points");

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        let Point { cell, state, change, given } = unsafe { self.points.read(index) };
        let (at, mut residual) = (self.grids.own.position(cell), [0.0; 5]);
        if !self.balances.is_null() {
            let expected = state_change(state, unsafe { self.balances.read(index) });
            residual = std::array::from_fn(|c| change[c] - expected[c]);
        }
        let (node, position) = (unsafe { self.grids.node(at) }, at.map(|i| i as f32));
        unsafe { *self.records.get(index) = Record { node, change, residual, given, position, unused: [0.0; 3] } };
    }
}

#[repr(C)]
struct Probe {
    grids: Grids,
    cells: Address<u32>,
    probes: Address<[f32; 6]>,
}

impl Task for Probe {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"probe_cells");

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        let Node { state: [a, b, c, d, e], fine, .. } =
            unsafe { self.grids.node(self.grids.own.position(self.cells.read(index))) };
        unsafe { *self.probes.get(index) = [a, b, c, d, e, fine[0] + fine[1] + fine[2]] };
    }
}
