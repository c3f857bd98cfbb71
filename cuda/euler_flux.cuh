// The gas, and the fluxes across a face. src/solver/euler/kernels/flux.rs makes the same operations in the same order.
#pragma once
#include "view.cuh"

// Density, momentum and total energy. At a face, the momentum across it comes first.
template <class N>
struct State {
    N values[5];

    __device__ N &operator[](int c) { return values[c]; }
    __device__ const N &operator[](int c) const { return values[c]; }
};

// Where each of a face's components lies in a cell's state.
__device__ constexpr int rotation(int axis, int k) { return k == 0 || k == 4 ? k : 1 + (axis + k - 1) % 3; }

__device__ inline float recip(float x) { return __frcp_rn(x); }
__device__ inline double recip(double x) { return __drcp_rn(x); }

// Unlike fmax and fmin, these treat NaN as the CPU does.
template <class N>
__device__ N larger(N a, N b) {
    return b < a ? a : b;
}
template <class N>
__device__ N smaller(N a, N b) {
    return a < b ? a : b;
}

template <class N>
__device__ N dot(const N *a, const N *b) {
    return fma(a[2], b[2], fma(a[1], b[1], a[0] * b[0]));
}

template <class N>
struct Gas {
    N volume, velocity[3], pressure;

    __device__ Gas(const State<N> &q, double gamma) : volume(recip(q[0])) {
        for (int axis = 0; axis < 3; axis++) velocity[axis] = q[1 + axis] * volume;
        pressure = fma(dot(&q[1], velocity), N(-0.5), q[4]) * N(gamma - 1);
    }

    __device__ N sound(double gamma) const { return sqrt(pressure * volume * N(gamma)); }

    __device__ State<N> flux(const State<N> &q) const {
        const N u = velocity[0];
        return {q[1], fma(q[1], u, pressure), q[2] * u, q[3] * u, (q[4] + pressure) * u};
    }
};

// The HLLC flux, with Roe-averaged wave speeds.
template <class N>
__device__ __forceinline__ State<N> hllc(const State<N> &ql, const State<N> &qr, double gamma) {
    const Gas<N> l(ql, gamma), r(qr, gamma);
    const N zero(0), ratio = sqrt(qr[0] * l.volume), left_weight = recip(ratio + N(1));
    const N right_weight = ratio * left_weight;
    N velocity[3];
    for (int axis = 0; axis < 3; axis++)
        velocity[axis] = fma(left_weight, l.velocity[axis], right_weight * r.velocity[axis]);
    const N hl = ql[4] + l.pressure, hr = qr[4] + r.pressure;
    const N enthalpy = fma(left_weight, hl * l.volume, right_weight * (hr * r.volume));
    const N sound = sqrt(fma(dot(velocity, velocity), N(-0.5), enthalpy) * N(gamma - 1));
    const N sl = velocity[0] - sound, sr = velocity[0] + sound, ul = l.velocity[0], ur = r.velocity[0];
    const N ml = ql[0] * (sl - ul), mr = qr[0] * (sr - ur);
    const N contact = (fma(ml, ul, r.pressure) - fma(mr, ur, l.pressure)) * recip(ml - mr);

    const bool right = contact < zero;
    const auto upwind = [right](N of_left, N of_right) { return right ? of_right : of_left; };
    N q[4];
    for (int c = 0; c < 4; c++) q[c] = upwind(ql[c], qr[c]);
    const N s = upwind(sl, sr), m = upwind(ml, mr), u = upwind(ul, ur);
    const N h = upwind(hl, hr), p = upwind(l.pressure, r.pressure);
    // The jump to the star state is a multiple of this, so that the star state itself is never formed.
    const N jump = upwind(smaller(sl, zero), larger(sr, zero)) * (contact - u) * recip(s - contact);
    const N carried = u + jump, momentum = fma(jump * q[0], s, fma(q[1], u, p));
    return {q[0] * carried, momentum, q[2] * carried, q[3] * carried, fma(jump * m, contact, h * carried)};
}

__device__ inline float rough_recip(float x) { return __uint_as_float(0x7f000000u - __float_as_uint(x)); }
__device__ inline double rough_recip(double x) {
    return __longlong_as_double(0x7fe0000000000000ull - __double_as_longlong(x));
}

template <class T>
__device__ T roughness(T curvature, T slope) {
    return fma(curvature * T(13.0 / 3), curvature, fma(slope, slope, T(4e-6)));
}

// The WENO5 values at the lower and upper face of the middle one of five cells.
template <class T>
__device__ __forceinline__ void weno5(T a, T b, T c, T d, T e, T &low, T &high) {
    const T d1 = c - b, d2 = d - c, s0 = d1 - (b - a), s1 = d2 - d1, s2 = (e - d) - d2;
    const T b0 = roughness(s0, fma(d1, T(2), s0)), b1 = roughness(s1, d1 + d2), b2 = roughness(s2, fma(d2, T(-2), s2));
    T p0 = b1 * b2, p1 = b0 * b2, p2 = b0 * b1;
    const T common = rough_recip(p0 + p2 + p1);
    p0 *= common, p1 *= common, p2 *= common;
    const T w0 = p0 * p0, w1 = p1 * p1 * T(6), w2 = p2 * p2, below = w0 * (s0 - s1), above = w2 * (s2 - s1);
    low = fma(fma(below, T(-1.5), above), recip(fma(w0, T(3), w1 + w2)), fma(d2, T(-0.5), -d1));
    high = fma(fma(above, T(-1.5), below), recip(fma(w2, T(3), w1 + w0)), fma(d1, T(0.5), d2));
    low = fma(low, T(1.0 / 3), c), high = fma(high, T(1.0 / 3), c);
}
