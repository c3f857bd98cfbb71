//! The network that steers a cell's kriging, and its gradient. `cuda/steered/network.cuh` is its twin.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::lanes::{K, Lanes, Row, loader};

pub const WIDTH: usize = 32;
pub const EDGE_OUTPUTS: usize = 22;
pub const CELL_OUTPUTS: usize = 5;

/// Each matrix has a row for each output.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Weights {
    pub embed: [[f32; WIDTH]; WIDTH],
    pub embed_bias: [f32; WIDTH],
    pub own: [[f32; WIDTH]; WIDTH],
    pub own_bias: [f32; WIDTH],
    pub pooled: [[f32; WIDTH]; WIDTH],
    pub out: [[f32; WIDTH]; WIDTH],
    pub edge: [[f32; WIDTH]; EDGE_OUTPUTS],
    pub edge_bias: [f32; EDGE_OUTPUTS],
    pub cell: [[f32; WIDTH]; CELL_OUTPUTS],
    pub cell_bias: [f32; CELL_OUTPUTS],
}

/// The network's outputs, or the gradient with respect to them. All zeros give the untrained recipe.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Heads {
    /// How much of each of the six vectors makes up five more coordinates of a point.
    pub mix: [Row; 6],
    pub extra: [Row; 3],
    pub nugget: Row,
    /// Messages: the vectors' coefficients, with and without the kriging weight.
    pub weighted: [Row; 6],
    pub plain: [Row; 6],
    /// The first five lanes scale the five metrics.
    pub cell: Row,
}

impl Heads {
    #[inline(always)]
    fn rows(&mut self) -> &mut [Row] {
        &mut bytemuck::cast_slice_mut(std::slice::from_mut(self))[..EDGE_OUTPUTS]
    }
}

/// What a forward pass leaves for the backward one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Activations {
    embedded: [Row; WIDTH],
    first: [Row; WIDTH],
    mixed: [Row; WIDTH],
    gate: [Row; WIDTH],
    second: [Row; WIDTH],
    first_mean: Row,
    second_mean: Row,
}

/// Sets each of an even number of outputs to `start` plus its weighted sum of the inputs.
#[inline(always)]
fn dense<S: Simd>(
    simd: S,
    outputs: &mut [Row],
    inputs: &[Row],
    weight: impl Fn(usize, usize) -> f32,
    start: impl Fn(usize) -> Row,
) {
    for (pair, outputs) in outputs.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        let (mut a, mut b) = (Lanes::load(simd, &start(2 * pair)), Lanes::load(simd, &start(2 * pair + 1)));
        for (i, input) in inputs.iter().enumerate() {
            a = Lanes::load(simd, input).scale_add(weight(2 * pair, i), a);
            b = Lanes::load(simd, input).scale_add(weight(2 * pair + 1, i), b);
        }
        *outputs = [a.1, b.1];
    }
}

#[inline(always)]
fn sums<S: Simd>(simd: S, rows: &[Row], factor: f32) -> Row {
    let mut sums = Row::ZERO;
    for (sum, row) in sums.0.iter_mut().zip(rows) {
        *sum = Lanes::load(simd, row).sum() * factor;
    }
    sums
}

/// A layer that acts once for the cell.
#[inline(always)]
fn cell_layer<S: Simd>(simd: S, matrix: &[[f32; WIDTH]], bias: &[f32], input: &Row) -> Row {
    let mut output = Row::ZERO;
    for ((output, row), bias) in output.0.iter_mut().zip(matrix).zip(bias) {
        *output = (Lanes::load(simd, &Row(*row)) * Lanes::load(simd, input)).sum() + bias;
    }
    output
}

/// Adds to the gradient of a [`cell_layer`]'s matrix, and gives that of the lanes whose mean was its input.
#[inline(always)]
fn cell_layer_back<S: Simd>(simd: S, matrix: &[[f32; WIDTH]], into: &mut [[f32; WIDTH]], input: &Row, d: &Row) -> Row {
    let (load, mut back) = (loader(simd), Lanes::splat(simd, 0.0));
    for ((row, into), &d) in matrix.iter().zip(into).zip(&d.0) {
        *into = load(input).scale_add(d, load(&Row(*into))).1.0;
        back = load(&Row(*row)).scale_add(d / K as f32, back);
    }
    back.1
}

#[inline(always)]
fn silu<S: Simd>(simd: S, outputs: &mut [Row; WIDTH], inputs: &[Row; WIDTH]) {
    for (output, input) in outputs.iter_mut().zip(inputs) {
        let x = Lanes::load(simd, input);
        *output = (x / ((x * -1.0).exp() + 1.0)).1;
    }
}

#[inline(always)]
fn silu_back<S: Simd>(simd: S, gradients: &mut [Row; WIDTH], inputs: &[Row; WIDTH]) {
    for (gradient, input) in gradients.iter_mut().zip(inputs) {
        let x = Lanes::load(simd, input);
        let s = x.sigmoid();
        *gradient = (Lanes::load(simd, gradient) * s * (x - x * s + 1.0)).1;
    }
}

/// Adds the outer products of the outputs' gradients and the inputs, over the lanes.
#[inline(always)]
fn add_outer<S: Simd>(simd: S, into: &mut [[f32; WIDTH]], gradients: &[Row], inputs: &[Row; WIDTH]) {
    let (mut transposed, mut totals) = ([Row::ZERO; K], [Row::ZERO; WIDTH]);
    for (i, input) in inputs.iter().enumerate() {
        transposed.iter_mut().zip(input.0).for_each(|(row, value)| row.0[i] = value);
    }
    dense(simd, &mut totals[..into.len()], &transposed, |o, j| gradients[o].0[j], |o| Row(into[o]));
    into.iter_mut().zip(totals).for_each(|(into, total)| *into = total.0);
}

#[inline(always)]
fn add(into: &mut [f32], terms: &Row) {
    into.iter_mut().zip(terms.0).for_each(|(into, term)| *into += term);
}

impl Activations {
    #[inline(always)]
    pub fn forward<S: Simd>(&mut self, simd: S, w: &Weights, features: &[Row; 32], heads: &mut Heads) {
        dense(simd, &mut self.embedded, features, |o, i| w.embed[o][i], |o| Row([w.embed_bias[o]; K]));
        silu(simd, &mut self.first, &self.embedded);
        self.first_mean = sums(simd, &self.first, 1.0 / K as f32);
        let bias = cell_layer(simd, &w.pooled, &w.own_bias, &self.first_mean);
        dense(simd, &mut self.mixed, &self.first, |o, i| w.own[o][i], |o| Row([bias.0[o]; K]));
        silu(simd, &mut self.gate, &self.mixed);
        dense(simd, &mut self.second, &self.gate, |o, i| w.out[o][i], |o| self.first[o]);
        self.second_mean = sums(simd, &self.second, 1.0 / K as f32);
        dense(simd, heads.rows(), &self.second, |o, i| w.edge[o][i], |o| Row([w.edge_bias[o]; K]));
        heads.cell = cell_layer(simd, &w.cell, &w.cell_bias, &self.second_mean);
    }

    /// Adds to `into` the weights' gradient, given that of the heads.
    #[inline(always)]
    pub fn backward<S: Simd>(&self, simd: S, w: &Weights, features: &[Row; 32], d: &mut Heads, into: &mut Weights) {
        let [mut second, mut mixed, mut first] = [[Row::ZERO; WIDTH]; 3];
        add(&mut into.cell_bias, &d.cell);
        let shared = cell_layer_back(simd, &w.cell, &mut into.cell, &self.second_mean, &d.cell);
        add(&mut into.edge_bias, &sums(simd, d.rows(), 1.0));
        add_outer(simd, &mut into.edge, d.rows(), &self.second);
        dense(simd, &mut second, d.rows(), |i, o| w.edge[o][i], |i| Row([shared.0[i]; K]));

        add_outer(simd, &mut into.out, &second, &self.gate);
        dense(simd, &mut mixed, &second, |i, o| w.out[o][i], |_| Row::ZERO);
        silu_back(simd, &mut mixed, &self.mixed);
        let bias = sums(simd, &mixed, 1.0);
        add(&mut into.own_bias, &bias);
        let shared = cell_layer_back(simd, &w.pooled, &mut into.pooled, &self.first_mean, &bias);
        add_outer(simd, &mut into.own, &mixed, &self.first);
        dense(simd, &mut first, &mixed, |i, o| w.own[o][i], |i| Row(second[i].0.map(|d| d + shared.0[i])));

        silu_back(simd, &mut first, &self.embedded);
        add(&mut into.embed_bias, &sums(simd, &first, 1.0));
        add_outer(simd, &mut into.embed, &first, features);
    }
}
