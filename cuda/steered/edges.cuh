// What a cell hears from the known point of each lane: src/reconstruct/steered/cell/edges.rs.
#pragma once
#include "nodes.cuh"

constexpr int K = 32;
constexpr float FARTHEST_STEERED = 18, FLATNESS = 1e-9f;

struct CellTerms {
    Symmetric fine, wide;
    float scale;
    unsigned steered;
    float target[5], weight, unused[12];
};

struct Edge {
    float features[32], vectors[6][5], offset[3];
};

// A training example in memory: a row for each value of an `Edge`.
struct Example {
    float rows[sizeof(Edge) / sizeof(float)][K];
    CellTerms cell;
};

__device__ inline float root(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

template <int N>
__device__ __forceinline__ float inner(const float *a, const float *b, float sum = 0) {
#pragma unroll
    for (int i = 0; i < N; i++) sum = fmaf(a[i], b[i], sum);
    return sum;
}

__device__ __forceinline__ void apply(const Symmetric &m, const float *d, float *product) {
#pragma unroll
    for (int a = 0; a < 3; a++) product[a] = fmaf(m(a, 2), d[2], fmaf(m(a, 1), d[1], m(a, 0) * d[0]));
}

__device__ __forceinline__ float form(const Symmetric &m, const float *a, const float *b) {
    float product[3];
    apply(m, b, product);
    return inner<3>(a, product);
}

// Scales the tensor to trace 1, and gives the trace that it had.
__device__ __forceinline__ float normalise(Symmetric &m) {
    for (int a = 0; a < 3; a++) m.entries[a] += FLATNESS;
    const float trace = m.entries[0] + m.entries[1] + m.entries[2], inverse = __fdividef(1, trace);
    for (float &entry : m.entries) entry *= inverse;
    return trace;
}

__device__ __forceinline__ float sharpness(const Symmetric &m) {
    return 4 * inner<3>(m.entries, m.entries) + 8 * inner<3>(m.entries + 3, m.entries + 3) - 3;
}

__device__ __forceinline__ void describe(Edge &edge, CellTerms &cell, const int (&position)[3], const Node &node,
                                         const Symmetric &wide, const Record &heard, bool featured) {
    cell = {node.fine, wide};
    const float fine_trace = normalise(cell.fine), wide_trace = normalise(cell.wide);
    cell.scale = root(fine_trace + wide_trace);
    const float half = __fdividef(0.5f, cell.scale);
    float(&d)[3] = edge.offset, (&v)[6][5] = edge.vectors;
    for (int axis = 0; axis < 3; axis++) d[axis] = heard.position[axis] - position[axis];
#pragma unroll
    for (int c = 0; c < 5; c++) {
        const auto along = [&](const Node &n) {
            return fmaf(d[2], n.slope[2][c], fmaf(d[1], n.slope[1][c], d[0] * n.slope[0][c])) * half;
        };
        v[0][c] = (heard.node.state[c] - node.state[c]) * half;
        v[1][c] = (heard.node.blurred[c] - node.blurred[c]) * half;
        v[2][c] = along(node);
        v[3][c] = along(heard.node);
        v[4][c] = heard.change[c] * (2 * half);
        v[5][c] = heard.residual[c] * (4 * half);
    }
    const float square = inner<3>(d, d);
    cell.steered = featured && __all_sync(ALL_LANES, square <= FARTHEST_STEERED * FARTHEST_STEERED);

#pragma unroll
    for (int a = 0; a < 6; a++) {
#pragma unroll
        for (int b = a; b < 6; b++) {
            const float x = 2 * inner<5>(v[a], v[b]);
            edge.features[a * (11 - a) / 2 + b] = copysignf(__logf(fabsf(x) + root(fmaf(x, x, 1))), x);
        }
    }
    Symmetric theirs = heard.node.fine;
    const float their_trace = normalise(theirs), log_wide = __logf(wide_trace);
    float *shape = edge.features + 21;
    shape[0] = root(square) * 0.5f - 1.5f;
    shape[1] = root(fmaxf(form(cell.fine, d, d), 0)) * 0.5f;
    shape[2] = root(fmaxf(form(cell.wide, d, d), 0)) * 0.5f;
    shape[3] = root(fmaxf(form(theirs, d, d), 0)) * 0.5f;
    shape[4] = fminf(fminf(fabsf(d[0]), fabsf(d[1])), fabsf(d[2]));
    shape[5] = fmaxf(fmaxf(fabsf(d[0]), fabsf(d[1])), fabsf(d[2])) * 0.5f - 1;
    shape[6] = sharpness(cell.fine);
    shape[7] = sharpness(cell.wide);
    shape[8] = (__logf(fine_trace) - log_wide) * 0.5f;
    shape[9] = (__logf(their_trace) - log_wide) * 0.5f;
    shape[10] = log_wide * 0.25f + 1.5f;
}
