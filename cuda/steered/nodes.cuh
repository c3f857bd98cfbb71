// The features of each cell: src/reconstruct/steered/nodes.rs.
#pragma once
#include "../sparse.cuh"

using Five = Values<float, 5>;

struct Symmetric {
    float entries[6];

    static __device__ constexpr int entry(int a, int b) { return a == b ? a : a + b + 2; }
    __device__ float operator()(int a, int b) const { return entries[entry(a, b)]; }
};

struct Node {
    Five state, blurred;
    Values<Five, 3> slope;
    Symmetric fine;
};

struct alignas(16) Record {
    Node node;
    Five change, residual, given;
    float position[3], unused[3];
};

struct Grids {
    Five *states;
    const Five *blurred;
    const Symmetric *fine, *wide;
    Block own, frame;

    __device__ __forceinline__ Values<Five, 3> slope(const Five *of, Position at) const {
        Values<Five, 3> slope;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            Position below = at, above = at;
            below[axis]--, above[axis]++;
            const Five low = of[frame.index(below)], high = of[frame.index(above)];
            for (int c = 0; c < 5; c++) slope[axis][c] = 0.5f * (high[c] - low[c]);
        }
        return slope;
    }

    __device__ __forceinline__ Node node(Position at) const {
        const size_t index = frame.index(at);
        return {states[index], blurred[index], slope(blurred, at), fine[index]};
    }
};
