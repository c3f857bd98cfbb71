//! Arithmetic that gives the same bits on every device: IEEE operations in a fixed order, and no `libm`.
//! `cuda/codec/exact.cuh` mirrors it.

/// Adding this rounds a double to an integer, which is then in the low bits.
const ROUNDER: f64 = 6755399441055744.0;

/// `2^exponent`, for an exponent of -1022 to 1023.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((i64::from(exponent) + 1023) as u64) << 52)
}

/// The whole part of `log2 |value|`; -1023 for zero and subnormals.
#[inline(always)]
pub fn exponent(value: f64) -> i32 {
    (value.to_bits() >> 52 & 0x7ff) as i32 - 1023
}

/// The base-2 logarithm of a positive number, to about 1e-13.
#[inline(always)]
pub fn log2(value: f64) -> f64 {
    let tiny = value < f64::MIN_POSITIVE;
    let bits = (if tiny { value * power_of_two(64) } else { value }).to_bits();
    // Splits into 2^whole times a mantissa between sqrt(1/2) and sqrt(2).
    let biased = bits.wrapping_add(0x0009_5f62_0000_0000) >> 52;
    let mantissa = f64::from_bits(bits.wrapping_sub(biased.wrapping_sub(1023) << 52));
    let whole = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + if tiny { 1087.0 } else { 1023.0 });
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 1.0 / 15.0;
    for odd in [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = (s * s).mul_add(series, 1.0 / odd);
    }
    (s * series).mul_add(2.0 * std::f64::consts::LOG2_E, whole)
}

/// `2^power`, to about 1e-14.
#[inline(always)]
pub fn exp2(power: f64) -> f64 {
    let power = clamp(power, -1100.0, 1100.0);
    let whole = power.round_ties_even();
    let rest = (power - whole) * std::f64::consts::LN_2;
    let mut series = 1.0 / 39916800.0;
    for factorial in [3628800.0, 362880.0, 40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = rest.mul_add(series, 1.0 / factorial);
    }
    // Two factors, so that the result may be subnormal or overflow.
    let half = (0.5 * whole).round_ties_even();
    let scale = |whole: f64| f64::from_bits((whole + (ROUNDER + 1023.0)).to_bits() << 52);
    series * scale(half) * scale(whole - half)
}

/// Limits a value; NaN becomes `low`.
#[inline(always)]
pub fn clamp<T: PartialOrd + Copy>(value: T, low: T, high: T) -> T {
    let value = if value > low { value } else { low };
    if value < high { value } else { high }
}
