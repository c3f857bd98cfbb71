//! Divergence, vorticity, enstrophy and dissipation, all from one pass over the velocity's gradient.

use super::stencil::Differences;
use super::{KERNELS, Physics, Stencil, stored_fill};
use crate::codec::is_special;
use crate::device::cuda::arguments;
use crate::device::vector::{Kernel, Vector};
use crate::device::view::extents;
use crate::device::{FloatMode, Processor, View};
use crate::error::require;
use crate::{Element, Field, FieldMut, Result};

/// A field that follows from a velocity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Divergence,
    /// Three components, or the last alone, which is all that a plane flow has.
    Vorticity,
    /// Half the squared vorticity.
    Enstrophy,
    /// Twice the viscosity times the sum of the squared strain rates.
    Dissipation {
        viscosity: f64,
    },
}

/// Means over the cells whose stencils touch no masked cell. They are NaN if there is none.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct FlowStatistics {
    pub cells: u64,
    /// The root mean square.
    pub divergence: f64,
    pub enstrophy: f64,
    pub dissipation: f64,
}

/// What a cell gives: divergence, three of vorticity, enstrophy and dissipation.
type Results<V> = [V; 6];
/// Cells, and their sums of squared divergence, enstrophy and dissipation.
type Totals = [f64; 4];

/// The kernels' arguments, with the axes in memory's order.
#[derive(Clone, Copy)]
#[repr(C)]
struct Gradient {
    velocity: View,
    output: View,
    shape: [usize; 3],
    components: usize,
    /// For each component, the axis that it points along, and the differences there.
    axes: [usize; 3],
    differences: [Differences; 3],
    /// The output takes `outputs` of the [`Results`], from `first_output` on.
    first_output: usize,
    outputs: usize,
    viscosity: f64,
    fill: f64,
}

impl Physics {
    /// Writes a quantity of a velocity of two or three components. It is NaN where a stencil touches a masked cell.
    pub fn derive(
        &mut self,
        quantity: Quantity,
        velocity: &Field,
        stencil: &Stencil,
        output: &mut FieldMut,
    ) -> Result<()> {
        let (output, given) = (output.view(), output.view().components());
        let (results, viscosity) = match quantity {
            Quantity::Divergence => (0..1, 1.0),
            Quantity::Vorticity => (if given == 1 { 3..4 } else { 1..4 }, 1.0),
            Quantity::Enstrophy => (4..5, 1.0),
            Quantity::Dissipation { viscosity } => (5..6, viscosity),
        };
        let (needed, shape, dtype) = (results.len(), velocity.shape(), velocity.dtype());
        require!(
            (given, output.shape(), output.dtype()) == (needed, shape, dtype),
            "the output needs {needed} components of {shape:?} {dtype} values, but it has {output}"
        );
        self.differentiate(velocity, stencil, viscosity, Some((output, results.start))).map(drop)
    }

    /// The means of a velocity's quantities, without room for any of them.
    pub fn flow_statistics(&mut self, velocity: &Field, stencil: &Stencil, viscosity: f64) -> Result<FlowStatistics> {
        let _mode = FloatMode::enter();
        let totals = self.differentiate(velocity, stencil, viscosity, None)?;
        let [_, squared_divergence, enstrophy, dissipation] = totals.map(|sum| sum / totals[0]);
        Ok(FlowStatistics { cells: totals[0] as u64, divergence: squared_divergence.sqrt(), enstrophy, dissipation })
    }

    fn differentiate(
        &mut self,
        velocity: &Field,
        stencil: &Stencil,
        viscosity: f64,
        output: Option<(&Field, usize)>,
    ) -> Result<Totals> {
        let _mode = FloatMode::enter();
        let (components, dimensions, dtype) = (velocity.components(), velocity.shape().len(), velocity.dtype());
        require!((2..=3).contains(&components), "a velocity has 2 or 3 components, not {components}");
        require!(dimensions > 1, "a velocity has 2 or 3 dimensions, not 1");
        require!(
            viscosity.is_finite() && viscosity >= 0.0,
            "the viscosity must not be negative, but it is {viscosity}"
        );
        stencil.check()?;

        let (view, shape) = (View::of(velocity, 0), extents(velocity.layout()));
        let order = view.memory_order(shape);
        // A plane field's view has a first axis of one cell, which stands for the third.
        let widened = stencil.axes.map(|axis| (axis + 3 - dimensions) % 3);
        let pass = Gradient {
            velocity: view.permuted(order),
            output: output.map_or_else(View::default, |(field, _)| View::of(field, 0).permuted(order)),
            shape: order.map(|axis| shape[axis]),
            components,
            axes: widened.map(|axis| order.iter().position(|&a| a == axis).expect("an order has every axis")),
            differences: [0, 1, 2].map(|c| stencil.along(stencil.axes[c], shape[widened[c]])),
            first_output: output.map_or(0, |(_, first)| first),
            outputs: output.map_or(0, |(field, _)| field.components()),
            viscosity,
            fill: stored_fill(stencil.fill, dtype),
        };
        let parts = match self.beside(velocity, output.map(|(field, _)| field))? {
            Processor::Cpu(cpu) => {
                let has_fills = dtype.pick(Gradient::has_fills::<f32> as fn(&_, _) -> _, Gradient::has_fills::<f64>);
                let (rows, share) = (pass.shape[0] * pass.shape[1], (1usize << 14).div_ceil(pass.shape[2]));
                let tasks = (0..rows).step_by(share).map(|first| first..rows.min(first + share));
                let fills = cpu.map(tasks.clone(), |rows| has_fills(&pass, rows)).contains(&true);
                cpu.map(tasks, |rows| cpu.vectorised(dtype, Rows { pass: &pass, rows, fills }))
            }
            Processor::Gpu(gpu) => self.block_totals(&gpu, velocity.layout().cells(), |launch, totals| {
                let kernel = dtype.pick(c"gradient_f32", c"gradient_f64");
                // SAFETY: the fields are checked, and borrowed until the totals are back.
                unsafe { gpu.launch(&KERNELS, kernel, launch, arguments![pass, totals]) }
            })?,
        };
        Ok(parts.into_iter().fold([0.0; 4], |sum, part: Totals| [0, 1, 2, 3].map(|k| sum[k] + part[k])))
    }
}

impl Gradient {
    #[inline(always)]
    fn cell(&self, row: usize, z: usize) -> [isize; 3] {
        [row / self.shape[1], row % self.shape[1], z].map(|i| i as isize)
    }

    /// NaN and infinities spoil a difference by themselves; only fill values need each load to be tested.
    fn has_fills<T: Element>(&self, rows: std::ops::Range<usize>) -> bool {
        rows.flat_map(|row| (0..self.components).map(move |c| self.velocity.at::<T>(c, self.cell(row, 0)))).any(
            |first| {
                // SAFETY: the cells are inside the field.
                let value = |z| unsafe { first.offset(z * self.velocity.strides[2]).read() }.into();
                (0..self.shape[2] as isize)
                    .map(value)
                    .any(|value: f64| is_special(value, self.fill) && value.is_finite())
            },
        )
    }
}

struct Rows<'a> {
    pass: &'a Gradient,
    rows: std::ops::Range<usize>,
    fills: bool,
}

impl Kernel for Rows<'_> {
    type Output = Totals;

    #[inline(always)]
    fn run<V: Vector>(self, zero: V) -> Totals {
        let (pass, mut totals) = (self.pass, [0.0; 4]);
        for row in self.rows.clone() {
            let [x, y, _] = pass.cell(row, 0);
            for z in (0..pass.shape[2]).step_by(V::LANES) {
                let results = results(self.gradient(zero, [x, y, z as isize]), pass.viscosity);
                let [divergence, enstrophy, dissipation] =
                    [results[0].to_array(), results[4].to_array(), results[5].to_array()];
                let count = V::LANES.min(pass.shape[2] - z);
                for lane in 0..count {
                    let [divergence, enstrophy, dissipation]: [f64; 3] =
                        [divergence[lane].into(), enstrophy[lane].into(), dissipation[lane].into()];
                    if !divergence.is_nan() {
                        let terms = [1.0, divergence * divergence, enstrophy, dissipation];
                        totals =
                            [totals[0] + terms[0], totals[1] + terms[1], totals[2] + terms[2], totals[3] + terms[3]];
                    }
                }
                for (c, values) in results[pass.first_output..][..pass.outputs].iter().enumerate() {
                    for (z, value) in (z as isize..).zip(&values.to_array()[..count]) {
                        // SAFETY: the cell is inside the output, and in these rows.
                        unsafe { pass.output.at::<V::Element>(c, [x, y, z]).write(*value) };
                    }
                }
            }
        }
        totals
    }
}

impl Rows<'_> {
    /// Each component's derivative along each component's axis, for a vector of cells from `first` along z.
    #[inline(always)]
    fn gradient<V: Vector>(&self, zero: V, first: [isize; 3]) -> [[V; 3]; 3] {
        let (pass, mut gradient) = (self.pass, [[zero; 3]; 3]);
        // Lanes past the end of the row repeat its last cell.
        let (lanes, end) = (V::LANES as isize, pass.shape[2] as isize);
        let z = |lane: usize| (first[2] + lane as isize).min(end - 1);
        let whole = first[2] + lanes <= end;
        let own = self.load(zero, first, whole, z);
        for (along, (axis, differences)) in pass.axes.into_iter().zip(&pass.differences).enumerate() {
            let (index, reach, mut sums) = (first[axis], differences.taps / 2, [zero; 3]);
            let uniform = axis != 2 || (index >= reach && index + lanes + reach <= end);
            let place = differences.place(index);
            for tap in 0..differences.taps {
                let (mut cell, weights) = (first, &differences.weights);
                let (weight, values) = if uniform {
                    if tap == place {
                        continue;
                    }
                    cell[axis] = differences.cell(index, tap);
                    let values = self.load(zero, cell, whole, |lane| z(lane) + cell[2] - first[2]);
                    (zero.constant(weights[place as usize][tap as usize]), values)
                } else {
                    let weight = |lane| Element::from_f64(weights[differences.place(z(lane)) as usize][tap as usize]);
                    (zero.gather(weight), self.load(zero, first, false, |lane| differences.cell(z(lane), tap)))
                };
                for c in 0..3 {
                    sums[c] = (values[c] - own[c]).mul_add(weight, sums[c]);
                }
            }
            for c in 0..3 {
                gradient[c][along] = sums[c];
            }
        }
        gradient
    }

    /// The velocity at each lane's `z` in the row of `first`. With `consecutive`, those follow `first` in order.
    #[inline(always)]
    fn load<V: Vector>(&self, zero: V, first: [isize; 3], consecutive: bool, z: impl Fn(usize) -> isize) -> [V; 3] {
        let (Gradient { velocity, components, fill, .. }, mut values) = (self.pass, [zero; 3]);
        for (c, value) in values.iter_mut().enumerate().filter(|(c, _)| c < components) {
            // SAFETY: stencils stay inside the field.
            *value = if consecutive && velocity.strides[2] == 1 && !self.fills {
                unsafe { zero.load(velocity.at(c, first)) }
            } else {
                zero.gather(|lane| {
                    let value = unsafe { velocity.at::<V::Element>(c, [first[0], first[1], z(lane)]).read() };
                    if self.fills && is_special(value.into(), *fill) { Element::from_f64(f64::NAN) } else { value }
                })
            };
        }
        values
    }
}

#[inline(always)]
fn results<V: Vector>(g: [[V; 3]; 3], viscosity: f64) -> Results<V> {
    let zero = g[0][0].constant(0.0);
    let (mut vorticity, mut spin, mut shear, mut stretch, mut masked) = ([zero; 3], zero, zero, zero, zero);
    for (a, curl) in vorticity.iter_mut().enumerate() {
        let (b, c) = ((a + 1) % 3, (a + 2) % 3);
        let strain = g[c][b] + g[b][c];
        *curl = g[c][b] - g[b][c];
        (spin, shear) = (curl.mul_add(*curl, spin), strain.mul_add(strain, shear));
        stretch = g[a][a].mul_add(g[a][a], stretch);
        // Zero, or NaN if any derivative is not finite.
        masked = strain.mul_add(zero, g[a][a].mul_add(zero, masked));
    }
    let dissipation = stretch.scale_add(2.0, shear).scale(viscosity);
    let mut all = [g[0][0] + g[1][1] + g[2][2], vorticity[0], vorticity[1], vorticity[2], spin.scale(0.5), dissipation];
    for value in &mut all {
        *value = *value + masked;
    }
    all
}
