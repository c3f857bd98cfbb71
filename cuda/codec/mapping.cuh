// Between a component's values and its plane. Mirrors src/codec/mapping.rs.
#pragma once
#include "exact.cuh"

constexpr float PLANE_LIMIT = 4194304;
constexpr double SMALLEST_FILL = 9e19;

enum CellClass : unsigned { ORDINARY, NEGATIVE, ZERO, SPECIAL, OTHER_SPECIAL };
enum Test : unsigned { ABSOLUTE, POINTWISE, SAME_BITS };

// Whether a value is NaN, infinite, `fill` or one of the usual fill values.
__device__ inline bool is_special(double value, double fill) {
    double size = fabs(value);
    if (size < SMALLEST_FILL || value == fill) return value == fill;
    const float usual[] = {1e20f, 9.999e20f, 1e30f,       0x1p100f, 1e32f, 9.99e33f, 1e34f,
                           1e35f, 1e36f,     9.96921e36f, 9.97e36f, 1e37f, 1e38f,    0x1.fffffep127f};
    bool found = !(size < 0x1.fffffffffffffp1023);
#pragma unroll
    for (float fill_size : usual) found |= float(size) == fill_size;
    return found;
}

struct Survey {
    double min, max;
    uint64_t specials[2];
    double smallest, quantum;
    uint64_t set_bits;
    unsigned has_zero, non_finite;
};

struct Mapping {
    double step, inverse, base, min, max, bound, grain, fill;
    uint64_t specials[2];
    unsigned shift, logarithmic, masks_zero, test;
    float reach;
    unsigned unused;

    __device__ unsigned second_class(unsigned first) const {
        return logarithmic && min < 0 && max > 0 ? first ^ 1 : masks_zero ? ZERO : SPECIAL;
    }

    template <class T>
    __device__ unsigned class_of(T value) const {
        if (is_special(value, fill)) return bits_of(value) == specials[0] ? SPECIAL : OTHER_SPECIAL;
        return masks_zero && value == 0 ? ZERO : logarithmic && value < 0 ? NEGATIVE : ORDINARY;
    }

    __device__ float place(double value, bool whole) const {
        double steps = inverse * (logarithmic ? exact_log2(fabs(value)) : value);
        return float((whole ? rint(steps) : steps) - base);
    }

    template <class T>
    __device__ T value(float place, unsigned cell_class) const {
        if (cell_class >= ZERO)
            return with_bits<T>(cell_class == ZERO ? 0 : cell_class == SPECIAL ? specials[0] : specials[1]);
        double scaled = (double(place) + base) * step;
        if (logarithmic) scaled = cell_class == NEGATIVE ? -exact_exp2(scaled) : exact_exp2(scaled);
        return T(clamp(scaled, min, max));
    }

    template <class T>
    __device__ bool accepts(T decoded, T original) const {
        double d = decoded, v = original, error = d - v;
        if (d == fill) return false;
        if (test == ABSOLUTE) return fabs(error) < bound || (fabs(error) == bound && d - error == v && v + error == d);
        if (test == POINTWISE) return fabs(error) < bound * fabs(v) || d == v;
        return bits_of(decoded) == bits_of(original);
    }

    // The unit of a detail on `decoded`, and how many such units the plane's step spans there.
    template <class T>
    __device__ double2 detail_unit(T decoded) const {
        constexpr int LEAST = sizeof(T) == 4 ? -126 : -1022, MANTISSA = sizeof(T) == 4 ? 23 : 52;
        double size = fabs(double(decoded));
        double ulps = power_of_two(::max(exponent_of(size), LEAST)) * power_of_two(int(shift) - MANTISSA);
        double unit = ulps > grain ? ulps : grain;
        return {unit, (logarithmic ? size * step * LN_2 : step) / unit};
    }
};
