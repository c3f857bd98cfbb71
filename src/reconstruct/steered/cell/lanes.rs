//! One value for each of a cell's 32 known points: what a warp holds on a GPU.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

/// The known points that each unknown cell listens to.
pub const K: usize = 32;

/// Lanes in memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [f32; K]);

impl Row {
    pub const ZERO: Self = Self([0.0; K]);
}

/// Lanes in registers.
#[derive(Clone, Copy)]
pub struct Lanes<S>(S, pub Row);

/// Without SIMD, each operation is a function of its own: inlining 32 scalar steps for each takes minutes to compile.
#[inline(always)]
fn for_registers<S: Simd>(mut work: impl FnMut(usize)) {
    #[inline(never)]
    fn apart(work: impl FnMut(usize)) {
        (0..K).for_each(work);
    }
    if S::F32_LANES == 1 {
        return apart(work);
    }
    for register in 0..K / S::F32_LANES {
        work(register);
    }
}

/// Evaluates an expression on each register of the named lanes.
macro_rules! each {
    ($simd:ident; $first:ident $(, $other:ident)* => $body:expr) => {{
        let ($simd, mut result) = ($first.0, $first);
        for_registers::<S>(
            #[inline(always)]
            |register| {
                let $first = S::as_simd_f32s(&$first.1.0).0[register];
                $(let $other = S::as_simd_f32s(&$other.1.0).0[register];)*
                S::as_mut_simd_f32s(&mut result.1.0).0[register] = $body;
            },
        );
        result
    }};
}

macro_rules! operator {
    ($operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $operator for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, b: Self) -> Self {
                let a = self;
                each!(s; a, b => s.$instruction(a, b))
            }
        }

        impl<S: Simd> $operator<f32> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, b: f32) -> Self {
                self.$method(Self::splat(self.0, b))
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn load(simd: S, row: &Row) -> Self {
        Self(simd, *row)
    }

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        let mut row = Row::ZERO;
        for_registers::<S>(
            #[inline(always)]
            |register| S::as_mut_simd_f32s(&mut row.0).0[register] = simd.splat_f32s(value),
        );
        Self(simd, row)
    }

    #[inline(always)]
    fn constant(self, value: f32) -> Self {
        Self::splat(self.0, value)
    }

    #[inline(always)]
    pub fn mul_add(self, b: Self, c: Self) -> Self {
        let a = self;
        each!(s; a, b, c => s.mul_add_e_f32s(a, b, c))
    }

    #[inline(always)]
    pub fn scale_add(self, factor: f32, term: Self) -> Self {
        self.mul_add(self.constant(factor), term)
    }

    #[inline(always)]
    pub fn max(self, b: Self) -> Self {
        let a = self;
        each!(s; a, b => s.max_f32s(a, b))
    }

    #[inline(always)]
    pub fn min(self, b: Self) -> Self {
        let a = self;
        each!(s; a, b => s.min_f32s(a, b))
    }

    #[inline(always)]
    pub fn at_least(self, floor: f32) -> Self {
        self.max(self.constant(floor))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        let a = self;
        each!(s; a => s.abs_f32s(a))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let a = self;
        each!(s; a => s.sqrt_f32s(a))
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        let mut total = self.0.splat_f32s(0.0);
        for &register in S::as_simd_f32s(&self.1.0).0 {
            total = self.0.add_f32s(total, register);
        }
        self.0.reduce_sum_f32s(total)
    }

    /// The least and the greatest lane.
    #[inline(always)]
    pub fn range(self) -> (f32, f32) {
        let registers = S::as_simd_f32s(&self.1.0).0;
        let (mut low, mut high) = (registers[0], registers[0]);
        for &register in &registers[1..] {
            (low, high) = (self.0.min_f32s(low, register), self.0.max_f32s(high, register));
        }
        (self.0.reduce_min_f32s(low), self.0.reduce_max_f32s(high))
    }

    #[inline(always)]
    fn polynomial<const N: usize>(self, highest_first: [f32; N]) -> Self {
        let mut value = self.constant(highest_first[0]);
        for &coefficient in &highest_first[1..] {
            value = value.mul_add(self, self.constant(coefficient));
        }
        value
    }

    /// To a few parts in 10^7, for arguments that are first clamped to ±60.
    #[inline(always)]
    pub fn exp(self) -> Self {
        /// Adding this leaves the nearest integer, plus the exponent's bias, in the lowest bits.
        const ROUND: f32 = 12_582_912.0 + 127.0;
        let x = self.at_least(-60.0).min(self.constant(60.0));
        let n = x.scale_add(std::f32::consts::LOG2_E, x.constant(ROUND));
        let rest = (n - ROUND).scale_add(-std::f32::consts::LN_2, x);
        let power = each!(s; n => s.transmute_f32s_u32s(s.mul_u32s(s.transmute_u32s_f32s(n), s.splat_u32s(1 << 23))));
        rest.polynomial([1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]) * power
    }

    /// Of positive normal numbers.
    #[inline(always)]
    pub fn ln(self) -> Self {
        const HALF_ROOT: u32 = 0x3f35_04f3;
        let x = self;
        let shifted = each!(s; x => {
            s.transmute_f32s_u32s(s.add_u32s(s.transmute_u32s_f32s(x), s.splat_u32s(0x3f80_0000 - HALF_ROOT)))
        });
        let mantissa = each!(s; shifted => {
            let bits = s.and_u32s(s.transmute_u32s_f32s(shifted), s.splat_u32s(0x007f_ffff));
            s.transmute_f32s_u32s(s.add_u32s(bits, s.splat_u32s(HALF_ROOT)))
        });
        let exponent = each!(s; shifted => {
            let biased = s.wrapping_dyn_shr_u32s(s.transmute_u32s_f32s(shifted), s.splat_u32s(23));
            s.transmute_f32s_u32s(s.or_u32s(biased, s.splat_u32s(0x4b00_0000)))
        }) - (8_388_608.0 + 127.0);
        let t = (mantissa - 1.0) / (mantissa + 1.0);
        exponent.scale_add(std::f32::consts::LN_2, (t * t).polynomial([2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0]) * t)
    }

    #[inline(always)]
    pub fn asinh(self) -> Self {
        let (x, size) = (self, (self.abs() + self.mul_add(self, self.constant(1.0)).sqrt()).ln());
        each!(s; size, x => s.or_f32s(size, s.and_f32s(x, s.splat_f32s(-0.0))))
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        ((self * -1.0).exp() + 1.0).recip()
    }
}

/// The sum of the products of matching rows.
#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[Row], b: &[Row]) -> Lanes<S> {
    let mut total = Lanes::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        total = Lanes::load(simd, a).mul_add(Lanes::load(simd, b), total);
    }
    total
}

/// A short name for [`Lanes::load`].
#[inline(always)]
pub fn loader<S: Simd>(simd: S) -> impl Fn(&Row) -> Lanes<S> {
    #[inline(always)]
    move |row| Lanes::load(simd, row)
}
