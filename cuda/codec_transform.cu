// The separable transform of a tile in place, a block for each tile. Mirrors src/codec/cpu/transform.rs.
//
// A warp takes planes through x and y in shared memory, and a thread then takes lines along z through the cache.
// A whole tile would not fit in the shared memory of every GPU.
#include "codec/batch.cuh"

constexpr int HALF = LANES / 2, PITCH = LANES + 1;
// A block takes this many planes at a time, two for each warp.
constexpr int PLANES = 8, PLANE_THREADS = PLANES / 2 * LANES;

struct Matrices {
    float weights[3][2][HALF][HALF];
    unsigned swapped;
};

// By axis, parity, output and input.
__shared__ float4 weights[3][2][HALF][HALF / 4];
// Rows are padded so that lines along either axis miss each other's banks.
__shared__ float planes[PLANES][LANES * PITCH];

template <bool FORWARD>
__device__ void load_weights(const Matrices *matrices) {
    const float *from = &matrices->weights[0][0][0][0];
    for (int i = threadIdx.x; i < 6 * HALF * HALF; i += PLANE_THREADS) {
        reinterpret_cast<float *>(weights)[i] = from[FORWARD ? i : (i & ~255) | (i & 15) << 4 | (i >> 4 & 15)];
    }
    __syncthreads();
}

// Where two lines lie: the first cell, the distance between cells, and that to the second line, which may be zero.
struct Lines {
    float *first;
    int stride, other;

    __device__ float &at(int line, int cell) const { return first[line * other + cell * stride]; }
};

// Transforms lines of `n` cells from one place to another, which may be the same. Two go at once, since loading
// the weights costs as much as using them. An inverse reads only the first `used` coefficients.
template <bool FORWARD>
__device__ inline void transform_lines(Lines from, Lines to, int n, int used, int axis, bool swapped) {
    const int half = (n + 1) / 2;
    float even[2][HALF], odd[2][HALF];
#pragma unroll
    for (int index = 0; index < 2 * HALF; index++) {
        const int line = index % 2, i = index / 2;
        if constexpr (FORWARD) {
            float a = i < half ? from.at(line, i) : 0, b = i < half ? from.at(line, n - 1 - i) : 0;
            b = swapped ? -b : b;
            even[line][i] = a + b, odd[line][i] = a - b;
        } else {
            even[line][i] = 2 * i < used ? from.at(line, 2 * i) : 0;
            odd[line][i] = 2 * i + 1 < used ? from.at(line, 2 * i + 1) : 0;
        }
    }
#pragma unroll 2
    for (int m = 0; m < half; m++) {
        float e[2] = {}, o[2] = {};
#pragma unroll
        for (int j = 0; j < HALF / 4; j++) {
            if (!FORWARD && j == 2 && used <= HALF) break;
            const float4 p = weights[axis][0][m][j], q = weights[axis][1][m][j];
#pragma unroll
            for (int line = 0; line < 2; line++) {
                const float *a = even[line] + 4 * j, *b = odd[line] + 4 * j;
                e[line] = fmaf(p.w, a[3], fmaf(p.z, a[2], fmaf(p.y, a[1], fmaf(p.x, a[0], e[line]))));
                o[line] = fmaf(q.w, b[3], fmaf(q.z, b[2], fmaf(q.y, b[1], fmaf(q.x, b[0], o[line]))));
            }
        }
#pragma unroll
        for (int line = 0; line < 2; line++) {
            if (!FORWARD) to.at(line, n - 1 - m) = e[line] - o[line];
            if (FORWARD && 2 * m + 1 < n) to.at(line, 2 * m + 1) = o[line];
            to.at(line, FORWARD ? 2 * m : m) = FORWARD ? e[line] : e[line] + o[line];
        }
    }
}

// Takes a warp's one or two planes, from z on, through x and then y, from shared memory back to the tile.
template <bool FORWARD>
__device__ inline void transform_planes(const Room &room, float *tile, int z, int rows, int lanes, int swapped) {
    const int ny = room.cube[1], lane = lane_index(), second = z + 1 < room.cube[0];
    const Lines along{planes[2 * warp_index()] + lane * PITCH, 1, second * LANES * PITCH};
    const Lines across{planes[2 * warp_index()] + lane, PITCH, along.other};
    if (lane < rows) transform_lines<FORWARD>(along, along, room.cube[2], lanes, 2, swapped == 2);
    __syncwarp();
    transform_lines<FORWARD>(across, {tile + z * ny * LANES + lane, LANES, second * ny * LANES}, ny, rows, 1,
                             swapped == 1);
}

template <bool FORWARD>
__device__ inline void transform_depth(const Room &room, float *tile, int used, bool swapped) {
    const int ny = room.cube[1];
    for (int y = 2 * warp_index(); y < ny && !room.flat; y += PLANES) {
        const Lines lines{tile + y * LANES + lane_index(), ny * LANES, y + 1 < ny ? LANES : 0};
        transform_lines<FORWARD>(lines, lines, room.cube[0], used, 0, swapped);
    }
}

__device__ inline int mirror(int index, int n) {
    if (index < n) return index;
    index %= 2 * n;
    return min(index, 2 * n - 1 - index);
}

extern "C" __global__ void __launch_bounds__(PLANE_THREADS)
    analyse(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const Matrices *matrices,
            unsigned guess) {
    const Job job(work, pass);
    if (job.tile.coding.mode != TRANSFORM) return;
    const int nz = work.room.cube[0], ny = work.room.cube[1], nx = work.room.cube[2], lane = lane_index();
    const int depth = job.tile.size[0], height = job.tile.size[1], swapped = matrices->swapped;
    float *tile = guess ? job.extra(1) : job.values();
    if (job.tile.coding.mixed && !guess && warp_index() == 0) {
        float above = 0;
        for (int cell = lane; cell < depth * height * LANES; cell += LANES)
            tile[cell] = above = isnan(tile[cell]) ? above : tile[cell];
    }
    load_weights<true>(matrices);
    // A short tile is filled out from earlier rows, so the last planes go first.
    const float *column = tile + mirror(min(lane, nx - 1), job.tile.size[2]);
    for (int first = (nz - 1) / PLANES * PLANES; first >= 0; first -= PLANES) {
        const int own = first + 2 * warp_index();
        for (int z = own; z < min(own + 2, nz); z++) {
            const int before = work.room.flat ? 0 : mirror(z, depth) * height, start = work.room.flat ? z * ny : 0;
#pragma unroll 8
            for (int y = 0; y < ny; y++)
                planes[z - first][y * PITCH + lane] =
                    lane < nx ? column[(before + mirror(start + y, height)) * LANES] : 0;
        }
        __syncthreads();
        if (own < nz) transform_planes<true>(work.room, tile, own, ny, nx, swapped);
        __syncthreads();
    }
    transform_depth<true>(work.room, tile, nz, swapped == 0);
}

extern "C" __global__ void __launch_bounds__(PLANE_THREADS)
    synthesise(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const Matrices *matrices,
               unsigned) {
    __shared__ int used_planes;
    const Job job(work, pass);
    if (job.tile.coding.mode != TRANSFORM) return;
    const int nz = work.room.cube[0], ny = work.room.cube[1], lane = lane_index();
    float *tile = job.values();
    if (threadIdx.x == 0) used_planes = 0;
    load_weights<false>(matrices);
    for (int own = 2 * warp_index(); own < nz; own += PLANES) {
        int used = 0;
        for (int z = own; z < min(own + 2, nz); z++) {
#pragma unroll 8
            for (int y = 0; y < ny; y++) {
                float coefficient = planes[z % PLANES][y * PITCH + lane] = tile[(z * ny + y) * LANES + lane];
                if (coefficient != 0) used = max(used, y + 1);
            }
        }
        const int rows = __reduce_max_sync(ALL_LANES, used), lanes = 32 - __clz(__ballot_sync(ALL_LANES, used));
        __syncwarp();
        if (rows == 0) continue;
        transform_planes<false>(work.room, tile, own, rows, lanes, 3);
        if (lane == 0) atomicMax(&used_planes, min(own + 2, nz));
    }
    if (work.room.flat) return;
    __syncthreads();
    transform_depth<false>(work.room, tile, used_planes, false);
    // A short tile's planes close up.
    const int cells = job.tile.size[1] * LANES;
    for (int first = cells; first < job.tile.rows() * LANES && cells < ny * LANES; first += PLANE_THREADS) {
        const int cell = min(first + int(threadIdx.x), job.tile.rows() * LANES - 1);
        __syncthreads();
        const float value = tile[cell / cells * ny * LANES + cell % cells];
        __syncthreads();
        tile[cell] = value;
    }
}
