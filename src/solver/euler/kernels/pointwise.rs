//! Conversions between conserved and primitive states on the CPU.

use super::flux::{Gas, conserved, wave_rate};
use super::{Conversion, Pointwise, Survey};
use crate::device::vector::{Kernel, Vector};

/// The cells at one x.
pub struct Plane<'a>(pub &'a Pointwise, pub usize);

impl Kernel for Plane<'_> {
    type Output = Survey;

    #[inline(always)]
    fn run<V: Vector>(self, zero: V) -> Survey {
        let (Self(pass, x), mut survey) = (self, Survey::default());
        for y in 0..pass.shape[1] {
            for z in (0..pass.shape[2]).step_by(V::LANES) {
                let (cell, count) = ([x as isize, y as isize, z as isize], V::LANES.min(pass.shape[2] - z));
                let mut q = [zero; 5];
                for (c, value) in q.iter_mut().enumerate() {
                    // SAFETY: a ghosted array has room for a vector's overhang.
                    *value = unsafe { zero.load(pass.input.at(c, cell)) };
                }
                if pass.conversion == Conversion::ToPrimitive {
                    let Gas { velocity: [u, v, w], pressure, .. } = Gas::new(&q, pass.gamma);
                    q = [q[0], u, v, w, pressure];
                } else {
                    if pass.conversion == Conversion::ToConserved {
                        q = conserved(q, pass.gamma);
                    }
                    let rates = wave_rate(&q, pass.gamma, pass.inverse_spacing).to_array();
                    survey.note(&rates[..count], pass.numbering.of(cell));
                }
                if pass.conversion != Conversion::None {
                    for (c, value) in q.into_iter().enumerate() {
                        // SAFETY: these cells are inside the array, and in this plane.
                        unsafe { value.store_first(count, pass.output.at(c, cell)) };
                    }
                }
            }
        }
        survey
    }
}
