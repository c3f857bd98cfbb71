// Kernels that do the same for each of many items: `Task` in src/reconstruct/work.rs.
#pragma once
#include "common.cuh"

// Defines the kernel NAME, which calls `at` of its argument for each item, with THREADS threads for each.
#define SHARED_TASK(NAME, Arguments, THREADS)                                                                      \
    extern "C" __global__ void __launch_bounds__(128) NAME(const __grid_constant__ Arguments task, size_t count) { \
        const size_t item = (size_t(blockIdx.x) * 128 + threadIdx.x) / THREADS;                                    \
        if (item < count) task.at(item);                                                                           \
    }
#define TASK(NAME, Arguments) SHARED_TASK(NAME, Arguments, 1)

template <int THREADS>
__device__ int thread_in_item() {
    return (size_t(blockIdx.x) * 128 + threadIdx.x) % THREADS;
}

__device__ inline float warp_sum(float x) {
    for (int distance = 16; distance; distance /= 2) x += __shfl_xor_sync(ALL_LANES, x, distance);
    return x;
}

__device__ inline float warp_min(float x) {
    for (int distance = 16; distance; distance /= 2) x = fminf(x, __shfl_xor_sync(ALL_LANES, x, distance));
    return x;
}

// Values that move between memory and registers together.
template <class T, int N>
struct Values {
    T values[N];

    __device__ T &operator[](int i) { return values[i]; }
    __device__ const T &operator[](int i) const { return values[i]; }
};

using Position = Values<int, 3>;

// `Block` in src/reconstruct/team.rs.
struct Block {
    Position start, shape;

    __device__ Position position(unsigned cell) const {
        const unsigned row = cell / shape[2], plane = row / shape[1];
        return {int(start[0] + plane), int(start[1] + row - plane * shape[1]), int(start[2] + cell - row * shape[2])};
    }

    // The number of the cell that is nearest to a position.
    __device__ size_t index(Position at) const {
        const auto inside = [&](int a) { return max(min(at[a] - start[a], shape[a] - 1), 0); };
        return size_t(inside(0) * shape[1] + inside(1)) * shape[2] + inside(2);
    }
};
