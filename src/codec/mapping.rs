//! Between a component's values and the plane that the codecs see, whose unit is the quantiser's step.
//! `cuda/codec/mapping.cuh` mirrors the functions on single cells.

use bytemuck::{Pod, Zeroable};

use super::Range;
use super::exact::{clamp, exp2, exponent, log2, power_of_two};
use crate::{Dtype, Element};

/// Planes hold integers up to this size, so that f32 differences between them are exact.
pub const PLANE_LIMIT: f32 = 4194304.0;
/// The significant bits in the step of [`Tolerance::OnGrid`].
pub const GRID_BITS: u32 = 8;
/// No usual fill value is smaller than this.
pub const SMALLEST_FILL: f64 = 9e19;
/// The sizes of the fill values of netCDF, CMIP, GRIB, GrADS, Ferret and common models.
const USUAL_FILLS: [f32; 14] =
    [1e20, 9.999e20, 1e30, 1.2676506e30, 1e32, 9.99e33, 1e34, 1e35, 1e36, 9.96921e36, 9.97e36, 1e37, 1e38, f32::MAX];

/// A cell's class. From `ZERO` up it is masked: its value is not in the plane.
pub mod class {
    pub const ORDINARY: u8 = 0;
    pub const NEGATIVE: u8 = 1;
    pub const ZERO: u8 = 2;
    pub const SPECIAL: u8 = 3;
    pub const OTHER_SPECIAL: u8 = 4;
}

/// What a decoded value must meet.
pub mod test {
    pub const ABSOLUTE: u32 = 0;
    pub const POINTWISE: u32 = 1;
    pub const SAME_BITS: u32 = 2;
}

/// Whether a value is NaN, infinite, `fill` or one of the usual fill values.
#[inline(always)]
pub fn is_special(value: f64, fill: f64) -> bool {
    let size = value.abs();
    if size < SMALLEST_FILL { value == fill } else { value == fill || is_usual_special(size) }
}

#[inline(never)]
fn is_usual_special(size: f64) -> bool {
    !size.is_finite() || size == f64::MAX || USUAL_FILLS.contains(&(size as f32))
}

/// What one pass finds in a tile, or in a whole component.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Survey {
    /// Of the ordinary values; `min > max` if there are none.
    pub min: f64,
    pub max: f64,
    /// The lowest and highest bit patterns among the special values; reversed if there are none.
    pub specials: [u64; 2],
    /// Only a thorough survey finds the next three. The least size above zero.
    pub smallest: f64,
    /// The least weight of a set bit.
    pub quantum: f64,
    /// Every bit that is set in some ordinary value.
    pub set_bits: u64,
    pub has_zero: u32,
    pub non_finite: u32,
}

impl Survey {
    pub const EMPTY: Self = Self {
        min: f64::INFINITY,
        max: f64::NEG_INFINITY,
        specials: [u64::MAX, 0],
        smallest: f64::INFINITY,
        quantum: f64::INFINITY,
        set_bits: 0,
        has_zero: 0,
        non_finite: 0,
    };

    #[must_use]
    pub fn merge(self, other: &Self) -> Self {
        Self {
            // Adding zero turns -0 into 0, so that the order of the cells does not matter.
            min: self.min.min(other.min) + 0.0,
            max: self.max.max(other.max) + 0.0,
            specials: [self.specials[0].min(other.specials[0]), self.specials[1].max(other.specials[1])],
            smallest: self.smallest.min(other.smallest),
            quantum: self.quantum.min(other.quantum),
            set_bits: self.set_bits | other.set_bits,
            has_zero: self.has_zero | other.has_zero,
            non_finite: self.non_finite | other.non_finite,
        }
    }

    pub fn range(&self) -> Option<Range> {
        (self.min <= self.max).then_some(Range { min: self.min, max: self.max })
    }

    pub fn has_special(&self) -> bool {
        self.specials[0] <= self.specials[1]
    }
}

/// The error that one component may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Absolute(f64),
    Pointwise(f64),
    Lossless,
    /// None, for values that have nearly all been rounded to multiples of this step.
    OnGrid(f64),
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Mapping {
    /// A plane holds `value / step - base`, or the same of `log2 |value|`.
    pub step: f64,
    pub inverse: f64,
    pub base: f64,
    pub min: f64,
    pub max: f64,
    pub bound: f64,
    /// Where the plane is too coarse for the bound, details add multiples of this, or of `2^shift` ulps if more.
    pub grain: f64,
    /// NaN if the user named none.
    pub fill: f64,
    /// The bits of the two special classes.
    pub specials: [u64; 2],
    pub shift: u32,
    pub logarithmic: u32,
    /// Whether zeros are masked, as they must be under a logarithm.
    pub masks_zero: u32,
    pub test: u32,
    /// The error in the plane that still meets the bound after rounding; zero if only the predictor can serve.
    pub reach: f32,
    pub unused: u32,
}

/// The distance between values of this size.
fn ulp(size: f64, dtype: Dtype) -> f64 {
    match dtype {
        Dtype::F32 => power_of_two(exponent(size).max(-126) - 23),
        Dtype::F64 => power_of_two(exponent(size).max(-1022)) * f64::EPSILON,
    }
}

/// The least power of two at which a span of `2 * half_span` fits a plane.
fn fitting_step(half_span: f64) -> f64 {
    power_of_two((exponent(half_span) - 20).max(-1000))
}

impl Mapping {
    /// `fill` has been rounded to the field's type.
    pub fn plan(survey: &Survey, tolerance: Tolerance, dtype: Dtype, fill: f64) -> Self {
        let Range { min, max } = survey.range().unwrap_or(Range { min: 0.0, max: 0.0 });
        let specials = if survey.has_special() { survey.specials } else { [0; 2] };
        let mut mapping = Self { min, max, fill, specials, ..Self::default() };
        let (largest, epsilon) = (max.max(-min), ulp(1.0, dtype));
        let smallest = survey.smallest.min(largest);
        let octaves = if smallest > 0.0 { [log2(smallest), log2(largest)] } else { [0.0; 2] };
        // `rounding` is what the cast to the field's type may add to an error, in steps.
        let rounding = match tolerance {
            Tolerance::Absolute(bound) if bound > 0.0 => mapping.plan_absolute(bound, dtype),
            Tolerance::Pointwise(bound) if bound > 0.0 => mapping.plan_pointwise(bound.min(1.0), octaves, epsilon),
            Tolerance::OnGrid(step) => mapping.plan_on_grid(step, dtype),
            _ => {
                mapping.test = test::SAME_BITS;
                mapping.shift = survey.set_bits.trailing_zeros().min(-exponent(epsilon) as u32);
                mapping.grain =
                    if survey.quantum.is_finite() { power_of_two(exponent(survey.quantum).max(-1022)) } else { 0.0 };
                mapping.step = mapping.finest_step(dtype);
                // On one side of zero, values that span decades are smoother as logarithms.
                if mapping.shift == 0
                    && (min >= 0.0 || max <= 0.0)
                    && octaves[1] - octaves[0] > 8.0
                    && mapping.step > mapping.grain
                {
                    (mapping.logarithmic, mapping.step) = (1, fitting_step(0.5 * (octaves[1] - octaves[0])));
                }
                1.0
            }
        };
        mapping.masks_zero = mapping.logarithmic;
        mapping.inverse = 1.0 / mapping.step;
        let [low, high] =
            (if mapping.logarithmic != 0 { octaves } else { [min, max] }).map(|end| end * mapping.inverse);
        mapping.base = (0.5 * low + 0.5 * high).round_ties_even();
        let margin = rounding + 2.0 * ulp(0.5 * (high - low) + 2.0, Dtype::F32);
        mapping.reach = if margin < 0.1 { ((0.5 - margin) * 4096.0).floor() as f32 / 4096.0 } else { 0.0 };
        // Without ordinary values, the range is left reversed to say so.
        (mapping.min, mapping.max) = (survey.min, survey.max);
        mapping
    }

    /// The least power of two at which the range fits a plane, and that is no finer than the grain or any value.
    fn finest_step(&self, dtype: Dtype) -> f64 {
        let nearest_zero = self.min.max(-self.max).max(0.0);
        fitting_step(0.5 * self.max - 0.5 * self.min).max(self.grain).max(ulp(nearest_zero, dtype))
    }

    fn plan_absolute(&mut self, bound: f64, dtype: Dtype) -> f64 {
        (self.test, self.bound, self.step) = (test::ABSOLUTE, bound, (2.0 * bound).min(power_of_two(1000)));
        let spacing = ulp(self.max.max(-self.min), dtype);
        if self.step < spacing.max(fitting_step(0.5 * self.max - 0.5 * self.min)) {
            self.grain = power_of_two(exponent(self.step).max(-1022));
            self.step = self.finest_step(dtype);
            return 1.0;
        }
        if self.step < 256.0 * spacing {
            // Multiples of this step are exact, so the cast cannot push values at the edge of a bin out of bounds.
            self.step = (self.step / spacing).floor() * spacing;
        }
        let doubles = if dtype == Dtype::F64 { 4.0 } else { 0.5 };
        doubles * spacing / self.step
    }

    fn plan_on_grid(&mut self, step: f64, dtype: Dtype) -> f64 {
        (self.test, self.bound, self.step) = (test::SAME_BITS, 0.5 * step, step);
        let lowest_bit = power_of_two(exponent(step) + 1 - GRID_BITS as i32);
        if ulp(self.max.max(-self.min), dtype) <= lowest_bit {
            // Every multiple is exact, so details can count in steps where the range is too wide for the plane.
            let octaves = exponent(fitting_step(0.5 * self.max - 0.5 * self.min)) - exponent(step);
            (self.grain, self.step) = (step, step * power_of_two(octaves.max(0)));
        } else if step < self.finest_step(dtype) {
            self.grain = lowest_bit;
            self.step = self.finest_step(dtype);
        }
        1.0
    }

    fn plan_pointwise(&mut self, bound: f64, [low, high]: [f64; 2], epsilon: f64) -> f64 {
        (self.test, self.logarithmic, self.bound) = (test::POINTWISE, 1, bound * (1.0 - 4.0 * f64::EPSILON));
        self.shift = exponent(0.999 * bound / epsilon).clamp(0, -exponent(epsilon)) as u32;
        let safe = bound - epsilon - 1e-11;
        let finest = fitting_step((0.5 * (high - low)).max(1.0));
        self.step = finest.max(if safe > 0.0 { 2.0 * log2(1.0 + safe) } else { 0.0 });
        if self.step > finest { 0.0 } else { 1.0 }
    }

    /// Whether most cells may need a detail.
    pub fn needs_details(&self) -> bool {
        self.reach == 0.0 && self.step > self.grain && self.min < self.max
    }

    /// The class that a tile's cells most likely have besides `first`.
    pub fn second_class(&self, first: u8) -> u8 {
        if self.logarithmic != 0 && self.min < 0.0 && self.max > 0.0 {
            first ^ 1
        } else if self.masks_zero != 0 {
            class::ZERO
        } else {
            class::SPECIAL
        }
    }

    #[inline(always)]
    pub fn class_of<T: Element>(&self, value: T) -> u8 {
        let wide: f64 = value.into();
        if is_special(wide, self.fill) {
            if value.bits() == self.specials[0] { class::SPECIAL } else { class::OTHER_SPECIAL }
        } else if self.masks_zero != 0 && wide == 0.0 {
            class::ZERO
        } else if self.logarithmic != 0 && wide < 0.0 {
            class::NEGATIVE
        } else {
            class::ORDINARY
        }
    }

    /// An unmasked value's place in the plane: a whole number if `whole`.
    #[inline(always)]
    pub fn place(&self, value: f64, logarithmic: bool, whole: bool) -> f32 {
        let steps = self.inverse * if logarithmic { log2(value.abs()) } else { value };
        ((if whole { steps.round_ties_even() } else { steps }) - self.base) as f32
    }

    /// The value of an unmasked cell.
    #[inline(always)]
    pub fn value<T: Element>(&self, place: f32, logarithmic: bool, negative: bool) -> T {
        let scaled = (f64::from(place) + self.base) * self.step;
        let size = if logarithmic { exp2(scaled) } else { scaled };
        T::from_f64(clamp(if negative { -size } else { size }, self.min, self.max))
    }

    /// The value of a masked cell.
    #[inline(always)]
    pub fn masked<T: Element>(&self, class: u8) -> T {
        T::with_bits(if class == class::ZERO { 0 } else { self.specials[usize::from(class != class::SPECIAL)] })
    }

    /// Whether `decoded` may stand for an unmasked `original`, with no slack. It may not turn into the fill value.
    #[inline(always)]
    pub fn accepts<T: Element>(&self, decoded: T, original: T) -> bool {
        let (d, v): (f64, f64) = (decoded.into(), original.into());
        let error = d - v;
        // An error that equals the bound counts only if the subtraction was exact.
        let absolute = (error.abs() < self.bound) | (error.abs() == self.bound) & (d - error == v) & (v + error == d);
        let pointwise = (error.abs() < self.bound * v.abs()) | (d == v);
        let within = (self.test == test::ABSOLUTE) & absolute
            | (self.test == test::POINTWISE) & pointwise
            | (decoded.bits() == original.bits());
        within & (d != self.fill)
    }

    /// The unit of a detail on `decoded`, and how many such units the plane's step spans there.
    #[inline(always)]
    pub fn detail_unit<T: Element>(&self, decoded: T) -> (f64, f64) {
        let size = decoded.into().abs();
        let least = if T::DTYPE == Dtype::F32 { -126 } else { -1022 };
        let ulps = power_of_two(exponent(size).max(least)) * power_of_two(self.shift as i32 - T::MANTISSA as i32);
        let unit = if ulps > self.grain { ulps } else { self.grain };
        (unit, (if self.logarithmic != 0 { size * self.step * std::f64::consts::LN_2 } else { self.step }) / unit)
    }
}
