// The plain data that the codec's kernels take. Mirrors src/codec/backend.rs, and `Work` in src/codec/gpu.
#pragma once
#include "mapping.cuh"

constexpr int LANES = 32, MAX_ROWS = 1024;
// Kernels that give a tile a whole block have this many threads.
constexpr int WARPS = 8, THREADS = WARPS * LANES;

enum Mode : unsigned { CONSTANT, PREDICTOR, INTERPOLATION, TRANSFORM };

struct Coding {
    unsigned mode, style, cell_class, mixed, has_detail;
    float level;
    unsigned ways_log2, bytes;
};

struct Tile {
    uint64_t origin[3];
    const uint16_t *words;
    int size[3], offset[3], block_size[3];
    unsigned block, block_start, finest_needed, cells, follows, follows_mixed, group;
    Coding coding;

    __device__ int rows() const { return size[0] * size[1]; }
};

struct Cells {
    void *address;
    int64_t strides[3], start[3], end[3];
    unsigned shift, line, is_double, unused;
};

struct Pass {
    Cells cells;
    Mapping mapping;
    unsigned member, values[3], extra[2], followed, unused;
};

struct Room {
    unsigned encoding, tiles, blocks, members, planes;
    int rows, tile[3], cube[3];
    unsigned flat, has_classes, lattices, records;
};

struct Packed {
    uint64_t handle;
    unsigned long long max_error_bits, squares;
    unsigned unmasked, bytes, ways_log2, has_detail;
};

// A tile's coder between kernels: rows written or words read, and the states. It starts as zeros.
struct Cursor {
    unsigned position, weight, states[LANES];
    // A bit for each row that needs a detail.
    unsigned flagged[MAX_ROWS / 32];
};

struct Probe {
    unsigned tile, cell;
};

struct Work {
    const Tile *tiles;
    float *planes;
    uint8_t *classes;
    float *lattices;
    unsigned *records;
    Cursor *cursors;
    // After the last tile's comes one whose `bytes` is the most rows of records that any tile has wanted.
    Packed *packed;
    // Each token's `frequency << 16 | first slot`.
    const unsigned *symbols;
    Room room;

    // One row is kept spare, for the packed states.
    __device__ unsigned *records_of(unsigned slot) const { return records + size_t(slot) * (room.records + 1) * LANES; }
    __device__ float *plane(unsigned plane, unsigned tile) const {
        return planes + (size_t(plane) * room.tiles + tile) * room.rows * LANES;
    }
};

// One tile's share of a kernel.
struct Job {
    const Work &work;
    const Pass &pass;
    // The tile's place in the batch, and in the list of the band's tiles.
    unsigned index, slot;
    const Tile &tile;

    __device__ Job(const Work &work, const Pass &pass, unsigned index = blockIdx.x)
        : work(work), pass(pass), index(index), slot(pass.member * work.room.tiles + index), tile(work.tiles[slot]) {}

    __device__ float *values(int back = 0) const { return work.plane(pass.values[back], index); }
    __device__ float *extra(int which) const { return work.plane(pass.extra[which], index); }
    __device__ uint8_t *classes() const { return work.classes + size_t(index) * work.room.rows * LANES; }
};

__device__ inline int warp_index() { return threadIdx.x / LANES; }
__device__ inline unsigned lanes_below() { return (1u << lane_index()) - 1; }

__device__ inline unsigned prefix_sum(unsigned value) {
    for (int distance = 1; distance < LANES; distance *= 2) {
        unsigned before = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_index() >= distance) value += before;
    }
    return value;
}

// Defines a kernel that picks `function<float>` or `function<double>` by the field's type.
#define TYPED_KERNEL(name, threads, function)                                                                    \
    extern "C" __global__ void __launch_bounds__(threads)                                                        \
        name(const __grid_constant__ Work work, const __grid_constant__ Pass pass, unsigned flag) {              \
        pass.cells.is_double ? function<double>(Job(work, pass), flag) : function<float>(Job(work, pass), flag); \
    }
