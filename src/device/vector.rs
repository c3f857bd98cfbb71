//! Arithmetic that is written once and runs on SIMD vectors of `f32` or `f64`, with the same bits at any width.

use std::ops::{Add, Mul, Neg, Sub};

use pulp::Simd;

use crate::{Dtype, Element};

/// The most lanes in a [`Vector`].
pub const MAX_LANES: usize = 32;

/// Real numbers without branches. Each operation is one correctly rounded IEEE operation.
pub trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self> {
    type Mask: Copy;

    /// `self` only supplies the instruction set.
    fn constant(self, value: f64) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn recip(self) -> Self;
    fn sqrt(self) -> Self;
    /// False where either side is NaN.
    fn less(self, other: Self) -> Self::Mask;
    /// `self` where the mask holds, and `other` elsewhere.
    fn or_else(self, mask: Self::Mask, other: Self) -> Self;

    #[inline(always)]
    fn scale(self, factor: f64) -> Self {
        self * self.constant(factor)
    }

    #[inline(always)]
    fn scale_add(self, factor: f64, term: Self) -> Self {
        self.mul_add(self.constant(factor), term)
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.or_else(other.less(self), other)
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.or_else(self.less(other), other)
    }
}

/// [`Number`]s that lie side by side in memory.
pub trait Vector: Number {
    type Element: Element;
    const LANES: usize;

    /// # Safety
    /// `LANES` values must be readable.
    unsafe fn load(self, from: *const Self::Element) -> Self;
    /// # Safety
    /// `LANES` values must be writable.
    unsafe fn store(self, to: *mut Self::Element);
    fn abs(self) -> Self;
    /// Within 13% of a positive number's reciprocal, by one integer subtraction.
    fn rough_recip(self) -> Self;

    /// Stores the first `count` lanes, or all if there are fewer.
    ///
    /// # Safety
    /// So many values must be writable.
    #[inline(always)]
    unsafe fn store_first(self, count: usize, to: *mut Self::Element) {
        if count >= Self::LANES {
            unsafe { self.store(to) }
        } else {
            unsafe { to.copy_from_nonoverlapping(self.to_array().as_ptr(), count) }
        }
    }

    /// The lanes, and zeros after them.
    #[inline(always)]
    fn to_array(self) -> [Self::Element; MAX_LANES] {
        let mut lanes = [bytemuck::Zeroable::zeroed(); MAX_LANES];
        // SAFETY: no vector has more lanes.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// Fills each lane from its index.
    #[inline(always)]
    fn gather(self, value: impl Fn(usize) -> Self::Element) -> Self {
        let mut lanes = [bytemuck::Zeroable::zeroed(); MAX_LANES];
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            *lane = value(index);
        }
        // SAFETY: no vector has more lanes.
        unsafe { self.load(lanes.as_ptr()) }
    }
}

/// Work for [`Cpu::vectorised`](super::Cpu::vectorised). Mark `run` and all that it calls `#[inline(always)]`.
pub trait Kernel {
    type Output;

    fn run<V: Vector>(self, zero: V) -> Self::Output;
}

pub(super) fn dispatch<K: Kernel>(arch: pulp::Arch, dtype: Dtype, kernel: K) -> K::Output {
    match dtype {
        Dtype::F32 => arch.dispatch(OnF32(kernel)),
        Dtype::F64 => arch.dispatch(OnF64(kernel)),
    }
}

/// Applies one instruction to both registers of its operands.
macro_rules! both {
    ($simd:expr, $instruction:ident, $($operand:expr),+) => {
        [$simd.$instruction($($operand[0]),+), $simd.$instruction($($operand[1]),+)]
    };
}

macro_rules! operator {
    ($name:ident, $operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $operator for $name<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, both!(self.0, $instruction, self.1, other.1))
            }
        }
    };
}

macro_rules! vector {
    ($name:ident, $entry:ident, $float:ty, $register:ident, $mask:ident, $lanes:ident, $two_by_one:literal,
     [$splat:ident, $add:ident, $sub:ident, $mul:ident, $div:ident, $neg:ident, $abs:ident, $sqrt:ident,
      $mul_add:ident, $less:ident, $select:ident, $splat_bits:ident, $sub_bits:ident]) => {
        /// Two registers, whose independent chains of operations hide each other's latency.
        #[derive(Clone, Copy)]
        struct $name<S: Simd>(S, [S::$register; 2]);

        struct $entry<K>(K);

        impl<K: Kernel> pulp::WithSimd for $entry<K> {
            type Output = K::Output;

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> K::Output {
                self.0.run($name(simd, [simd.$splat(0.0); 2]))
            }
        }

        operator!($name, Add, add, $add);
        operator!($name, Sub, sub, $sub);
        operator!($name, Mul, mul, $mul);

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                Self(self.0, both!(self.0, $neg, self.1))
            }
        }

        impl<S: Simd> Number for $name<S> {
            type Mask = [S::$mask; 2];

            #[inline(always)]
            fn constant(self, value: f64) -> Self {
                Self(self.0, [self.0.$splat(value as $float); 2])
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                Self(self.0, both!(self.0, $mul_add, self.1, factor.1, term.1))
            }

            #[inline(always)]
            fn recip(self) -> Self {
                Self(self.0, both!(self.0, $div, self.constant(1.0).1, self.1))
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0, both!(self.0, $sqrt, self.1))
            }

            #[inline(always)]
            fn less(self, other: Self) -> Self::Mask {
                both!(self.0, $less, self.1, other.1)
            }

            #[inline(always)]
            fn or_else(self, mask: Self::Mask, other: Self) -> Self {
                Self(self.0, both!(self.0, $select, mask, self.1, other.1))
            }
        }

        impl<S: Simd> Vector for $name<S> {
            type Element = $float;
            const LANES: usize = 2 * S::$lanes;

            #[inline(always)]
            unsafe fn load(self, from: *const $float) -> Self {
                let from = from.cast::<S::$register>();
                Self(self.0, unsafe { [from.read_unaligned(), from.add(1).read_unaligned()] })
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $float) {
                let to = to.cast::<S::$register>();
                unsafe { to.write_unaligned(self.1[0]) };
                unsafe { to.add(1).write_unaligned(self.1[1]) };
            }

            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0, both!(self.0, $abs, self.1))
            }

            #[inline(always)]
            fn rough_recip(self) -> Self {
                let (twice_one, bits) =
                    ([self.0.$splat_bits($two_by_one); 2], [bytemuck::cast(self.1[0]), bytemuck::cast(self.1[1])]);
                let [low, high] = both!(self.0, $sub_bits, twice_one, bits);
                Self(self.0, [bytemuck::cast(low), bytemuck::cast(high)])
            }
        }
    };
}

#[rustfmt::skip]
vector!(F32s, OnF32, f32, f32s, m32s, F32_LANES, 0x7f00_0000, [
    splat_f32s, add_f32s, sub_f32s, mul_f32s, div_f32s, neg_f32s, abs_f32s, sqrt_f32s,
    mul_add_f32s, less_than_f32s, select_f32s, splat_u32s, sub_u32s
]);
#[rustfmt::skip]
vector!(F64s, OnF64, f64, f64s, m64s, F64_LANES, 0x7fe0_0000_0000_0000, [
    splat_f64s, add_f64s, sub_f64s, mul_f64s, div_f64s, neg_f64s, abs_f64s, sqrt_f64s,
    mul_add_f64s, less_than_f64s, select_f64s, splat_u64s, sub_u64s
]);
