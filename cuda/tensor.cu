// The training core's kernels, other than convolutions.
#include "common.cuh"
#include "nn/elementwise.cuh"
#include "nn/matmul.cuh"

enum Fold : unsigned { SUM, SUM_OF_SQUARES, PEAK };

struct Folding {
    size_t before, length, after, piece;
};

// Threads lie along x across results, along y through a piece of the folded axis, and along z over pieces.
extern "C" __global__ void __launch_bounds__(256) fold(const float *from, float *to, Folding f, Fold kind) {
    __shared__ float partial[256];
    size_t pieces = (f.length + f.piece - 1) / f.piece, strips = (f.after + blockDim.x - 1) / blockDim.x;
    size_t task = blockIdx.x * size_t{blockDim.z} + threadIdx.z, result = task / strips;
    size_t column = task % strips * blockDim.x + threadIdx.x, row = result / pieces, start = result % pieces * f.piece;
    bool inside = row < f.before && column < f.after;
    auto join = [kind](float a, float b) { return kind == PEAK ? (b > a ? b : a) : a + b; };
    float total = 0;
    if (inside) {
        const float *values = from + (row * f.length + start) * f.after + column;
        int count = min(f.piece, f.length - start);
#pragma unroll 4
        for (int i = threadIdx.y; i < count; i += blockDim.y) {
            float x = values[i * f.after];
            total = join(total, kind == SUM ? x : kind == PEAK ? fabsf(x) : x * x);
        }
    }
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    for (int half = blockDim.y / 2; half > 0; half /= 2) {
        if (threadIdx.y >= half && threadIdx.y < 2 * half) partial[thread] = total;
        __syncthreads();
        if (threadIdx.y < half) total = join(total, partial[thread + half * blockDim.x]);
    }
    if (inside && threadIdx.y == 0) to[result * f.after + column] = total;
}

struct Update {
    float shortening, betas[2], rate, second_correction, epsilon;
};

extern "C" __global__ void adam(const float *old, const float *gradient, const float *earlier, float *updated,
                                float *moments, size_t count, Update u) {
    size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    if (i >= count) return;
    float g = gradient[i] * u.shortening;
    float mean = moments[i] = u.betas[0] * earlier[i] + (1 - u.betas[0]) * g;
    float square = moments[count + i] = u.betas[1] * earlier[count + i] + (1 - u.betas[1]) * g * g;
    updated[i] = old[i] - u.rate * mean / (sqrtf(square * u.second_correction) + u.epsilon);
}
