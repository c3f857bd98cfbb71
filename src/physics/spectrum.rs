//! The energy spectrum of a field of any shape, on the CPU.

use std::f64::consts::PI;

use ndarray::{Array3, Axis};
use num_complex::Complex32;
use rustfft::FftPlanner;

use super::{Physics, stored_fill};
use crate::codec::is_special;
use crate::device::view::{extents, widen};
use crate::device::{Cpu, FloatMode, Memory, Processor, zeroed};
use crate::{Dtype, Element, Field, FieldMut, Layout, Result};

/// Lines that are gathered together, so that each cache line is read once.
const LINES: usize = 16;

impl Physics {
    /// Half the variance, summed over components, in the shells whose wavenumber rounds to 0, 1, 2 and so on.
    ///
    /// Cells are taken to be cubes, and wavenumber 1 is one wave along the longest axis. Axes that are not
    /// `periodic` get a Hann window, and masked cells take the mean. A field on a GPU is copied to the host.
    pub fn spectrum(&mut self, field: &Field, periodic: [bool; 3], fill: Option<f64>) -> Result<Vec<f64>> {
        let _mode = FloatMode::enter();
        let (shape, periodic) = (extents(field.layout()), widen(&periodic[..field.shape().len()], true));
        let processor = self.processors.beside(Memory::of(field)?)?;
        let Processor::Cpu(cpu) = self.processors.beside(Memory::Host)? else { unreachable!() };
        let longest = shape.into_iter().fold(1, usize::max) as f64;
        let squares =
            shape.map(|n| (0..n).map(|i| (i.min(n - i) as f64 * longest / n as f64).powi(2)).collect::<Vec<_>>());
        let shell =
            |x: usize, y: usize, z: usize| ((squares[0][x] + squares[1][y] + squares[2][z]).sqrt() + 0.5) as usize;
        let mut energies = zeroed::<f64>(shell(shape[0] / 2, shape[1] / 2, shape[2] / 2) + 1)?;
        let mut modes = Array3::from_shape_vec(shape, zeroed(field.layout().cells())?).expect("a value for each cell");
        for component in 0..field.components() {
            let (component, fill) = (field.select(&[component])?, stored_fill(fill, field.dtype()));
            let unit = match field.dtype() {
                Dtype::F32 => fluctuations::<f32>(&processor, &component, periodic, fill, &mut modes),
                Dtype::F64 => fluctuations::<f64>(&processor, &component, periodic, fill, &mut modes),
            }?;
            transform(&cpu, &mut modes);
            let scale = (unit / modes.len() as f64).powi(2) / 2.0;
            modes
                .indexed_iter()
                .for_each(|((x, y, z), mode)| energies[shell(x, y, z)] += scale * f64::from(mode.norm_sqr()));
        }
        Ok(energies)
    }
}

/// Writes a component's windowed departures from its mean, in units that suit `f32`, and returns the unit.
fn fluctuations<T: Element>(
    processor: &Processor,
    component: &Field,
    periodic: [bool; 3],
    fill: f64,
    modes: &mut Array3<Complex32>,
) -> Result<f64> {
    let (layout, mut values) = (Layout::c_order(T::DTYPE, component.shape())?, zeroed::<T>(modes.len())?);
    // SAFETY: `values` holds the layout's cells, and is not used during the copy.
    let mut copy = unsafe { FieldMut::from_field(Field::from_pointers(layout, &[values.as_mut_ptr().cast()])?) };
    processor.copy_field(component, &mut copy)?;
    let ordinary = || values.iter().map(|&value| value.into()).filter(|&value| !is_special(value, fill));
    let mean = ordinary().sum::<f64>() / ordinary().count() as f64;
    let unit = ordinary().fold(f64::MIN_POSITIVE, |peak, value| peak.max((value - mean).abs()));
    let windows = [0, 1, 2].map(|axis| {
        let n = modes.len_of(Axis(axis));
        // Scaled to a mean square of one.
        let hann = |i| (8.0f64 / 3.0).sqrt() * (PI * (i as f64 + 0.5) / n as f64).sin().powi(2);
        (0..n).map(|i| if periodic[axis] || n < 3 { 1.0 } else { hann(i) }).collect::<Vec<_>>()
    });
    for (((x, y, z), mode), &value) in modes.indexed_iter_mut().zip(&values) {
        let departure = if is_special(value.into(), fill) { 0.0 } else { (value.into() - mean) / unit };
        *mode = ((departure * windows[0][x] * windows[1][y] * windows[2][z]) as f32).into();
    }
    Ok(unit)
}

fn transform(cpu: &Cpu, modes: &mut Array3<Complex32>) {
    let mut planner = FftPlanner::new();
    for axes in [[0, 1, 2], [0, 2, 1], [1, 2, 0]] {
        let mut view = modes.view_mut().permuted_axes(axes);
        let fft = planner.plan_fft_forward(view.len_of(Axis(2)));
        cpu.map(view.outer_iter_mut(), |mut plane| {
            for mut lines in plane.axis_chunks_iter_mut(Axis(0), LINES) {
                let mut packed = lines.as_standard_layout().into_owned();
                fft.process(packed.as_slice_mut().expect("a standard layout is contiguous"));
                lines.assign(&packed);
            }
        });
    }
}
