// Arithmetic that gives the same bits on every device. Mirrors src/codec/exact.rs.
#pragma once
#include "../common.cuh"

constexpr double ROUNDER = 6755399441055744.0;
constexpr double LN_2 = 0.693147180559945309417232121458176568;
constexpr double LOG2_E = 1.44269504088896340735992468100189214;

__device__ inline uint64_t bits_of(double value) { return __double_as_longlong(value); }
__device__ inline uint64_t bits_of(float value) { return __float_as_uint(value); }

template <class T>
__device__ inline T with_bits(uint64_t bits) {
    if constexpr (sizeof(T) == 4) {
        return __uint_as_float(bits);
    } else {
        return __longlong_as_double(bits);
    }
}

// NaN becomes `low`.
template <class T>
__device__ inline T clamp(T value, T low, T high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

__device__ inline double power_of_two(int exponent) { return with_bits<double>(uint64_t(exponent + 1023) << 52); }
__device__ inline int exponent_of(double value) { return int(bits_of(value) >> 52 & 0x7ff) - 1023; }

__device__ inline double exact_log2(double value) {
    bool tiny = value < 0x1p-1022;
    uint64_t bits = bits_of(tiny ? value * 0x1p64 : value), biased = (bits + 0x00095f6200000000) >> 52;
    double mantissa = with_bits<double>(bits - ((biased - 1023) << 52));
    double s = (mantissa - 1) / (mantissa + 1), series = 1.0 / 15;
#pragma unroll
    for (int odd = 13; odd > 0; odd -= 2) series = fma(s * s, series, 1.0 / odd);
    return fma(s * series, 2 * LOG2_E, double(int(biased) - (tiny ? 1087 : 1023)));
}

__device__ inline double exact_exp2(double power) {
    power = clamp(power, -1100.0, 1100.0);
    double whole = rint(power), rest = (power - whole) * LN_2, half = rint(0.5 * whole);
    double factorial = 39916800, series = 1 / factorial;
#pragma unroll
    for (int n = 11; n > 0; n--) series = fma(rest, series, 1 / (factorial /= n));
    return series * power_of_two(int(half)) * power_of_two(int(whole - half));
}

__device__ inline int truncate(float value) { return int(fminf(fmaxf(value, -0x1p30f), 0x1p30f)); }
__device__ inline unsigned zigzag(int value) { return unsigned(-value) << 1 ^ -value >> 31; }
__device__ inline int unzigzag(unsigned code) { return -(int(code >> 1) ^ -int(code & 1)); }
