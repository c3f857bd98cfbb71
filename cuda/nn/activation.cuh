// Functions on single values that several kernels share. src/nn/elementwise.rs has their twins.
#pragma once

// A NaN becomes `low`.
__device__ inline float clamp(float x, float low, float high) {
    float raised = x > low ? x : low;
    return raised < high ? raised : high;
}

__device__ inline float leaky(float x, float slope) { return x > 0 ? x : slope * x; }
