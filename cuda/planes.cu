// Between a block's tiles in one of the codec's planes and one channel of a tensor.
// src/codec/learned/planes.rs mirrors this.
#include "common.cuh"

constexpr double LARGEST_CORRECTION = 8, PLANE_LIMIT = 4194304;

enum Way : unsigned { READ, ADD, FILL, FILL_CONSTANTS };

struct Arguments {
    float *plane, *tensor;
    const float *levels;
    size_t strides[3], block[3], tile[3], rows;
    double factor, term;
    Way way;
};

// A block of threads takes one layer of one tile.
extern "C" __global__ void exchange(Arguments a) {
    float level = a.levels[blockIdx.y];
    bool constant = isfinite(level);
    if ((a.way == ADD && !isnan(level)) || (a.way == FILL_CONSTANTS && !constant)) return;
    unsigned size[3], rest = blockIdx.y, z = blockIdx.x, x = threadIdx.x;
    float *cells = a.tensor + z * a.strides[0] + x * a.strides[2];
    for (int axis = 2; axis >= 0; axis--) {
        unsigned tile = a.tile[axis], block = a.block[axis], tiles = (block + tile - 1) / tile,
                 first = rest % tiles * tile;
        size[axis] = min(tile, block - first), cells += first * a.strides[axis], rest /= tiles;
    }
    if (z >= size[0]) return;
    double limit = a.way == ADD ? LARGEST_CORRECTION : PLANE_LIMIT;
    auto convert = [&](float value) { return float(fmin(fmax(value * a.factor + a.term, -limit), limit)); };
    for (unsigned y = threadIdx.y; y < size[1]; y += blockDim.y) {
        float &lane = a.plane[(blockIdx.y * a.rows + z * size[1] + y) * 32 + x], &cell = cells[y * a.strides[1]];
        if (x >= size[2]) {
            if (a.way == FILL) lane = 0;
        } else if (a.way == READ) {
            cell = convert(constant ? level : lane);
        } else {
            lane = a.way == ADD ? lane + convert(cell) : convert(cell);
        }
    }
}
