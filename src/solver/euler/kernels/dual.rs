//! Numbers that carry their derivatives, so that the one HLLC flux also gives its Jacobian.

use std::ops::{Add, Mul, Neg, Sub};

use crate::device::vector::Number;

/// A value, and its derivative with respect to each component of one cell's state.
#[derive(Clone, Copy)]
pub struct Dual<N> {
    pub value: N,
    pub slopes: [N; 5],
}

/// A [`Dual`] from its value and the expression for slope `$k`. Closures would not inherit the instruction set.
macro_rules! dual {
    ($value:expr, $k:ident => $slope:expr) => {{
        let value = $value;
        let mut slopes = [value; 5];
        for ($k, slope) in slopes.iter_mut().enumerate() {
            *slope = $slope;
        }
        Dual { value, slopes }
    }};
}

impl<N: Number> Dual<N> {
    /// A value that changes by `slope` with one component, and with no other.
    #[inline(always)]
    pub fn seeded(value: N, component: usize, slope: N) -> Self {
        dual!(value, k => if k == component { slope } else { value.constant(0.0) })
    }
}

impl<N: Number> Add for Dual<N> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        dual!(self.value + other.value, k => self.slopes[k] + other.slopes[k])
    }
}

impl<N: Number> Sub for Dual<N> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        dual!(self.value - other.value, k => self.slopes[k] - other.slopes[k])
    }
}

impl<N: Number> Mul for Dual<N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        dual!(self.value * other.value, k => self.slopes[k].mul_add(other.value, self.value * other.slopes[k]))
    }
}

impl<N: Number> Neg for Dual<N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        dual!(-self.value, k => -self.slopes[k])
    }
}

impl<N: Number> Number for Dual<N> {
    type Mask = N::Mask;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self { value: self.value.constant(value), slopes: [self.value.constant(0.0); 5] }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        dual!(self.value.mul_add(factor.value, term.value),
            k => self.slopes[k].mul_add(factor.value, self.value.mul_add(factor.slopes[k], term.slopes[k])))
    }

    #[inline(always)]
    fn recip(self) -> Self {
        let inverse = self.value.recip();
        dual!(inverse, k => self.slopes[k] * -(inverse * inverse))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        let root = self.value.sqrt();
        let rate = (root + root).recip();
        dual!(root, k => self.slopes[k] * rate)
    }

    #[inline(always)]
    fn less(self, other: Self) -> N::Mask {
        self.value.less(other.value)
    }

    #[inline(always)]
    fn or_else(self, mask: N::Mask, other: Self) -> Self {
        dual!(self.value.or_else(mask, other.value), k => self.slopes[k].or_else(mask, other.slopes[k]))
    }
}
