// What the layers of the paper's model share.
#pragma once
#include "../task.cuh"

constexpr int WIDTH = 64, STRIP = 32;
// Mamba-2's channels.
constexpr int SIDE = 16, INNER = 2 * WIDTH, HEADS = INNER / SIDE, STEPS = INNER + 2 * SIDE, ACTIVE = STEPS + HEADS;
constexpr int PROJECTED = INNER + ACTIVE;

__device__ inline float logistic(float x) { return __fdividef(1, 1 + __expf(fminf(-x, 80))); }
__device__ inline float silu(float x) { return x * logistic(x); }

__device__ inline float silu_slope(float x) {
    const float s = logistic(x);
    return s * (1 + x - x * s);
}
