// The kernels that read across the tiles of a block, a block of threads for each tile.
// Mirrors src/codec/cpu/divergence.rs.
#include "codec/batch.cuh"

constexpr int REACH = 4, STENCIL = 2 * REACH + 1;

struct Divergence {
    int terms, margin;
    unsigned planes[3], axes[3];
    float factors[3];
};

struct Tap {
    int offset[3];
    float weight;
};

__constant__ float DIFFERENCES[REACH][REACH] = {
    {0.5f}, {2.f / 3, -1.f / 12}, {0.75f, -0.15f, 1.f / 60}, {0.8f, -0.2f, 4.f / 105, -1.f / 280}};

// Finds cells in and just around a tile.
class Place {
    int size[3], offset[3], block_size[3], whole[3], tile_steps[3];

public:
    __device__ explicit Place(const Job &job) {
#pragma unroll
        for (int a = 0; a < 3; a++)
            size[a] = job.tile.size[a], offset[a] = job.tile.offset[a], block_size[a] = job.tile.block_size[a],
            whole[a] = job.work.room.tile[a];
        tile_steps[2] = job.work.room.rows * LANES;
        tile_steps[1] = tile_steps[2] * ((block_size[2] + whole[2] - 1) / whole[2]);
        tile_steps[0] = tile_steps[1] * ((block_size[1] + whole[1] - 1) / whole[1]);
    }

    __device__ bool is_within(int axis, int i, int margin) const {
        return offset[axis] + i >= margin && offset[axis] + i < block_size[axis] - margin;
    }

    // The value at a position relative to the tile whose rows start at `own`; zero outside the block.
    __device__ float at(const float *own, int z, int y, int x) const {
        if (!is_within(0, z, 0) || !is_within(1, y, 0) || !is_within(2, x, 0)) return 0;
        const int height = y < 0         ? whole[1]
                           : y < size[1] ? size[1]
                                         : min(whole[1], block_size[1] - offset[1] - size[1]);
        int cell = 0, position[3] = {z, y, x};
#pragma unroll
        for (int a = 0; a < 3; a++) {
            int across = (position[a] >= size[a]) - (position[a] < 0);
            cell += across * tile_steps[a], position[a] -= across * whole[a];
        }
        return own[cell + (position[0] * height + position[1]) * LANES + position[2]];
    }
};

// The weight of a derivative on the cell `distance` away, with this many cells of the block before and after.
__device__ float derivative_weight(int before, int after, int distance) {
    if (before > 0 && after > 0)
        return distance == 0
                   ? 0
                   : copysignf(1, distance) * DIFFERENCES[min(min(before, after), REACH) - 1][abs(distance) - 1];
    if (before + after < 2) return 0;
    int inward = before == 0 ? distance : -distance;
    return (before == 0 ? 1 : -1) * (inward == 0 ? -1.5f : inward == 1 ? 2 : inward == 2 ? -0.5f : 0);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    divergence(const __grid_constant__ Work work, const __grid_constant__ Pass pass,
               const __grid_constant__ Divergence terms) {
    __shared__ float stencils[LANES][STENCIL], wide_rows[WARPS][LANES + 2 * REACH];
    const Job job(work, pass);
    if (terms.terms < 3 && job.tile.coding.mode != TRANSFORM) return;
    const Place place(job);
    const int depth = job.tile.size[0], height = job.tile.size[1], width = job.tile.size[2], x = lane_index();
    float *sums = job.extra(1) + x;
    for (int term = 0; term < terms.terms; term++) {
        const int axis = terms.axes[term];
        const float *plane = work.plane(terms.planes[term], job.index);
        __syncthreads();
        for (int i = threadIdx.x; i < LANES * STENCIL; i += THREADS) {
            int before = job.tile.offset[axis] + i / STENCIL;
            stencils[i / STENCIL][i % STENCIL] =
                derivative_weight(before, max(job.tile.block_size[axis] - 1 - before, 0), i % STENCIL - REACH);
        }
        __syncthreads();
        auto add = [&](int z, int y, const float *weights, const float *values) {
            float slope = 0, &sum = sums[(z * height + y) * LANES];
#pragma unroll
            for (int tap = 0; tap < STENCIL; tap++) slope = fmaf(weights[tap], values[tap], slope);
            bool kept = x < width &&
                        (!terms.margin || (place.is_within(0, z, terms.margin) && place.is_within(1, y, terms.margin) &&
                                           place.is_within(2, x, terms.margin)));
            sum = kept ? fmaf(terms.factors[term], slope, term ? sum : 0) : 0;
        };
        if (axis == 2) {
            float *wide = wide_rows[warp_index()];
            const int beside = x < REACH ? x - REACH : width + x - REACH;
            for (int z = warp_index(); z < depth; z += WARPS) {
                for (int y = 0; y < height; y++) {
                    float own = plane[(z * height + y) * LANES + x],
                          outer = x < 2 * REACH ? place.at(plane, z, y, beside) : 0;
                    __syncwarp();
                    if (x < width) wide[REACH + x] = own;
                    if (x < 2 * REACH) wide[REACH + beside] = outer;
                    __syncwarp();
                    add(z, y, stencils[x], wide + min(x, width - 1));
                }
            }
            continue;
        }
        // Along the other axes a thread follows a line, and its taps slide through registers.
        const int length = axis == 0 ? depth : height, lines = axis == 0 ? height : depth,
                  stride = (axis == 0 ? height : 1) * LANES;
        for (int line = warp_index(); line < lines; line += WARPS) {
            const float *own = plane + line * (axis == 0 ? 1 : height) * LANES + x;
            float window[STENCIL] = {};
#pragma unroll 3
            for (int i = -REACH; i < length + REACH; i++) {
#pragma unroll
                for (int tap = 0; tap + 1 < STENCIL; tap++) window[tap] = window[tap + 1];
                window[STENCIL - 1] = unsigned(i) < length ? own[i * stride]
                                                           : place.at(plane, axis == 0 ? i : line, axis == 0 ? line : i,
                                                                      min(x, width - 1));
                if (i >= REACH)
                    add(axis == 0 ? i - REACH : line, axis == 0 ? line : i - REACH, stencils[i - REACH], window);
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    project(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const Tap *taps, unsigned count) {
    constexpr int SIDE = LANES + 2, SLAB = WARPS + 2, MAX_TAPS = 9;
    __shared__ float slab[SLAB * SIDE * SIDE];
    const Job job(work, pass);
    if (job.tile.coding.mode != TRANSFORM) return;
    const Place place(job);
    const int depth = job.tile.size[0], height = job.tile.size[1], width = job.tile.size[2], x = lane_index();
    const float *divergence = job.extra(1);
    int distances[MAX_TAPS];
    float weights[MAX_TAPS];
#pragma unroll
    for (int i = 0; i < MAX_TAPS; i++) {
        const Tap tap = i < count ? taps[i] : Tap{};
        distances[i] = (tap.offset[0] * SIDE + tap.offset[1]) * SIDE + tap.offset[2], weights[i] = tap.weight;
    }
    for (int first = 0; first < depth; first += WARPS) {
        __syncthreads();
        for (int z = first - 1 + warp_index(); z <= min(first + WARPS, depth); z += WARPS) {
            float *plane = slab + ((z - first + 1) * SIDE + 1) * SIDE + 1;
            const bool own_plane = unsigned(z) < depth;
            for (int y = -1; y <= height && x < width; y++) {
                plane[y * SIDE + x] = own_plane && unsigned(y) < height ? divergence[(z * height + y) * LANES + x]
                                                                        : place.at(divergence, z, y, x);
            }
            for (int i = x; i < 2 * (height + 2); i += LANES) {
                int y = i / 2 - 1, beside = i % 2 ? width : -1;
                plane[y * SIDE + beside] = place.at(divergence, z, y, beside);
            }
        }
        __syncthreads();
        const int z = first + warp_index();
        for (int y = 0; y < height && z < depth && x < width; y++) {
            const float *middle = slab + ((warp_index() + 1) * SIDE + y + 1) * SIDE + x + 1;
            float lift = 0;
#pragma unroll
            for (int i = 0; i < MAX_TAPS; i++)
                lift = fmaf(weights[i], middle[distances[i]] - middle[-distances[i]], lift);
            job.values()[(z * height + y) * LANES + x] += lift;
        }
    }
}
