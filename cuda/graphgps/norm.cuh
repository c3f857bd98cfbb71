// Layer normalisation and the gated RMS normalisation, with a warp for each row.
#pragma once
#include "layers.cuh"

// A lane's share of a row of N channels.
template <int N>
struct alignas(N / 8) Part {
    static constexpr int COUNT = N / 32;
    float values[COUNT];

    __device__ float &operator[](int i) { return values[i]; }
    static __device__ Part &of(const float *row) {
        return const_cast<Part *>(reinterpret_cast<const Part *>(row))[lane_index()];
    }

    // Weights lie wherever their declaration left them, so they may not be aligned.
    static __device__ Part of_weights(const float *row) {
        Part part;
        for (int i = 0; i < COUNT; i++) part[i] = row[lane_index() * COUNT + i];
        return part;
    }

    __device__ float mean_product(const Part &other) const {
        float sum = 0;
        for (int i = 0; i < COUNT; i++) sum = fmaf(values[i], other.values[i], sum);
        return warp_sum(sum) * (1.f / N);
    }

    __device__ void centre() {
        if (N == INNER) return;
        const float mean = warp_sum(values[0] + values[1]) * (1.f / N);
        for (float &value : values) value -= mean;
    }

    __device__ float standardise() {
        centre();
        const float factor = rsqrtf(mean_product(*this) + 1e-5f);
        for (float &value : values) value *= factor;
        return factor;
    }
};

template <int N>
struct Operands {
    const float *x, *other;
    const unsigned *order;
    const float *gain;
    size_t rows;

    __device__ size_t node(size_t row) const { return N == INNER ? order[row] : row; }

    __device__ Part<N> combined(size_t row) const {
        Part<N> sum = Part<N>::of(x + row * N);
        if (!other) return sum;
        Part<N> second = Part<N>::of(other + node(row) * (N == INNER ? PROJECTED : N));
        for (int i = 0; i < sum.COUNT; i++) sum[i] = N == INNER ? sum[i] * silu(second[i]) : sum[i] + second[i];
        return sum;
    }
};

template <int N>
struct Normalise {
    Operands<N> operands;
    const float *bias;
    float *sum, *output;

    __device__ void at(size_t row) const {
        Part<N> x = operands.combined(row), gain = Part<N>::of_weights(operands.gain), result = {};
        if (N != INNER) Part<N>::of(sum + row * N) = x, result = Part<N>::of_weights(bias);
        x.standardise();
        for (int i = 0; i < x.COUNT; i++) result[i] = fmaf(x[i], gain[i], result[i]);
        Part<N>::of(output + operands.node(row) * N) = result;
    }
};
SHARED_TASK(layer_norm, Normalise<WIDTH>, 32)
SHARED_TASK(gated_norm, Normalise<INNER>, 32)

template <int N>
struct NormaliseBack {
    Operands<N> operands;
    const float *gradient;
    float *by_x, *by_gate, *shares;

    __device__ void at(size_t strip) const {
        Part<N> gain = Part<N>::of_weights(operands.gain), by_gain = {}, by_bias = {};
        for (size_t row = strip * STRIP; row < min(operands.rows, (strip + 1) * STRIP); row++) {
            const size_t node = operands.node(row);
            Part<N> x = operands.combined(row), d = Part<N>::of(gradient + node * N);
            const float factor = x.standardise();
            for (int i = 0; i < x.COUNT; i++)
                by_gain[i] = fmaf(d[i], x[i], by_gain[i]), by_bias[i] += d[i], d[i] *= gain[i] * factor;
            const float along = d.mean_product(x);
            d.centre();
            for (int i = 0; i < x.COUNT; i++) d[i] = fmaf(-along, x[i], d[i]);
            if (N == INNER) {
                Part<N> y = Part<N>::of(operands.x + row * N), gate = Part<N>::of(operands.other + node * PROJECTED);
                for (int i = 0; i < x.COUNT; i++) y[i] *= d[i] * silu_slope(gate[i]), d[i] *= silu(gate[i]);
                Part<N>::of(by_gate + node * PROJECTED) = y;
            }
            Part<N>::of(by_x + row * N) = d;
        }
        Part<N>::of(shares + 2 * strip * N) = by_gain, Part<N>::of(shares + (2 * strip + 1) * N) = by_bias;
    }
};
SHARED_TASK(layer_norm_back, NormaliseBack<WIDTH>, 32)
SHARED_TASK(gated_norm_back, NormaliseBack<INNER>, 32)
