//! What a cell hears from its known points. `cuda/steered/edges.cuh` has the same layouts.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::lanes::{K, Lanes, Row, dot, loader};
use crate::reconstruct::steered::nodes::{Node, Record, Symmetric};
use crate::reconstruct::tree::Position;

/// The network was never trained on neighbours past this distance, so it does not steer cells that have one.
const FARTHEST_STEERED: f32 = 18.0;
/// Gives a flat region a direction-free tensor.
const FLATNESS: f32 = 1e-9;

/// Also one training example.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Edges {
    /// Unchanged by mirroring or permuting the axes.
    pub features: [Row; 32],
    /// Six differences of states, over `scale`.
    pub vectors: [[Row; 5]; 6],
    pub offsets: [Row; 3],
    pub cell: Cell,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    /// The structure tensors, scaled to trace 1.
    pub fine: Symmetric,
    pub wide: Symmetric,
    pub scale: f32,
    pub steered: u32,
    /// In training, the true correction and the weight of its squared error.
    pub target: [f32; 5],
    pub weight: f32,
    unused: [f32; 12],
}

/// The records of a cell's known points, a row for each value.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Heard(pub Record<Row>);

impl Heard {
    #[inline(always)]
    pub fn gather(&mut self, records: &[Record<f32>], numbers: &[u32; K]) {
        let rows: &mut [Row] = bytemuck::cast_slice_mut(std::slice::from_mut(self));
        for (lane, &number) in numbers.iter().enumerate() {
            let values: &[f32] = bytemuck::cast_slice(std::slice::from_ref(&records[number as usize]));
            for (row, &value) in rows.iter_mut().zip(values) {
                row.0[lane] = value;
            }
        }
    }
}

/// Where a symmetric tensor keeps each entry.
pub const ENTRY: [[usize; 3]; 3] = [[0, 3, 4], [3, 1, 5], [4, 5, 2]];

#[inline(always)]
pub fn apply<S: Simd>(simd: S, tensor: &Symmetric, offsets: &[Row; 3]) -> [Row; 3] {
    let mut product = [Row::ZERO; 3];
    for (row, entries) in product.iter_mut().zip(ENTRY) {
        let mut sum = Lanes::splat(simd, 0.0);
        for (offset, entry) in offsets.iter().zip(entries) {
            sum = Lanes::load(simd, offset).scale_add(tensor[entry], sum);
        }
        *row = sum.1;
    }
    product
}

#[inline(always)]
fn normalise(mut tensor: Symmetric) -> (Symmetric, f32) {
    tensor[..3].iter_mut().for_each(|entry| *entry += FLATNESS);
    let trace = tensor[0] + tensor[1] + tensor[2];
    (tensor.map(|entry| entry / trace), trace)
}

impl Edges {
    /// Leaves the features out unless `featured`.
    #[inline(always)]
    pub fn describe<S: Simd>(
        &mut self,
        simd: S,
        (position, node, wide): (Position, &Node<f32>, Symmetric),
        Heard(heard): &Heard,
        featured: bool,
    ) {
        let load = loader(simd);
        let ((fine, fine_trace), (wide, wide_trace)) = (normalise(node.fine), normalise(wide));
        let scale = (fine_trace + wide_trace).sqrt();
        for (axis, at) in position.into_iter().enumerate() {
            self.offsets[axis] = (load(&heard.position[axis]) - at as f32).1;
        }
        let (d, half) = (self.offsets, 0.5 / scale);
        for c in 0..5 {
            let (mut own, mut theirs) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
            for (axis, offset) in d.iter().enumerate() {
                own = load(offset).scale_add(node.slope[axis][c], own);
                theirs = load(offset).mul_add(load(&heard.node.slope[axis][c]), theirs);
            }
            self.vectors[0][c] = ((load(&heard.node.state[c]) - node.state[c]) * half).1;
            self.vectors[1][c] = ((load(&heard.node.blurred[c]) - node.blurred[c]) * half).1;
            self.vectors[2][c] = (own * half).1;
            self.vectors[3][c] = (theirs * half).1;
            self.vectors[4][c] = (load(&heard.change[c]) * (2.0 * half)).1;
            self.vectors[5][c] = (load(&heard.residual[c]) * (4.0 * half)).1;
        }
        let distance = dot(simd, &d, &d).sqrt();
        let steered = featured && distance.1.0.iter().all(|&distance| distance <= FARTHEST_STEERED);
        self.cell = Cell { fine, wide, scale, steered: steered.into(), ..Cell::zeroed() };
        if !steered {
            return;
        }

        let mut products = self.features.iter_mut();
        for a in 0..6 {
            for (b, feature) in (a..6).zip(&mut products) {
                *feature = (dot(simd, &self.vectors[a], &self.vectors[b]) * 2.0).asinh().1;
            }
        }
        let (their_fine, shape) = (&heard.node.fine, &mut self.features[21..]);
        let their_trace = load(&their_fine[0]) + load(&their_fine[1]) + load(&their_fine[2]) + 3.0 * FLATNESS;
        let mut across = distance * distance * FLATNESS;
        for (a, entries) in ENTRY.into_iter().enumerate() {
            across = dot(simd, &entries.map(|entry| their_fine[entry]), &d).mul_add(load(&d[a]), across);
        }
        shape[0] = (distance * 0.5 - 1.5).1;
        for (k, tensor) in [fine, wide].iter().enumerate() {
            shape[1 + k] = (dot(simd, &d, &apply(simd, tensor, &d)).at_least(0.0).sqrt() * 0.5).1;
            shape[6 + k] =
                Row([4.0 * ENTRY.as_flattened().iter().map(|&e| tensor[e] * tensor[e]).sum::<f32>() - 3.0; K]);
        }
        shape[3] = ((across / their_trace).at_least(0.0).sqrt() * 0.5).1;
        let [x, y, z] = [load(&d[0]).abs(), load(&d[1]).abs(), load(&d[2]).abs()];
        shape[4] = x.min(y).min(z).1;
        shape[5] = (x.max(y).max(z) * 0.5 - 1.0).1;
        shape[8] = Row([(fine_trace / wide_trace).ln() * 0.5; K]);
        shape[9] = ((their_trace / wide_trace).ln() * 0.5).1;
        shape[10] = Row([wide_trace.ln() * 0.25 + 1.5; K]);
    }
}
