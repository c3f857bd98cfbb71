// The separable transform of a tile in place, a block for each tile. Mirrors src/codec/cpu/transform.rs.
//
// A warp takes a plane through x and y in shared memory, and a thread then takes a line along z through the cache.
// A whole tile would not fit in the shared memory of every GPU.
#include "codec/batch.cuh"

constexpr int HALF = LANES / 2, PITCH = LANES + 1;

struct Matrices {
    float weights[3][2][HALF][HALF];
    unsigned swapped;
};

// By axis, parity, output and input.
__shared__ float4 weights[3][2][HALF][HALF / 4];
// Rows are padded so that lines along either axis miss each other's banks.
__shared__ float planes[WARPS][LANES * PITCH];

template <bool FORWARD>
__device__ void load_weights(const Matrices *matrices) {
    const float *from = &matrices->weights[0][0][0][0];
    for (int i = threadIdx.x; i < 6 * HALF * HALF; i += THREADS) {
        reinterpret_cast<float *>(weights)[i] = from[FORWARD ? i : (i & ~255) | (i & 15) << 4 | (i >> 4 & 15)];
    }
    __syncthreads();
}

// Transforms the `n` cells of a line from one place to another, which may be the same.
// An inverse reads only the first `used` coefficients.
template <bool FORWARD>
__device__ inline void transform_line(const float *from, int from_stride, float *to, int to_stride, int n, int used,
                                      int axis, bool swapped) {
    const int half = (n + 1) / 2;
    float even[HALF], odd[HALF];
#pragma unroll
    for (int i = 0; i < HALF; i++) {
        if constexpr (FORWARD) {
            float a = i < half ? from[i * from_stride] : 0, b = i < half ? from[(n - 1 - i) * from_stride] : 0;
            b = swapped ? -b : b;
            even[i] = a + b, odd[i] = a - b;
        } else {
            even[i] = 2 * i < used ? from[2 * i * from_stride] : 0,
            odd[i] = 2 * i + 1 < used ? from[(2 * i + 1) * from_stride] : 0;
        }
    }
#pragma unroll 2
    for (int m = 0; m < half; m++) {
        float e = 0, o = 0;
#pragma unroll
        for (int j = 0; j < HALF / 4; j++) {
            if (!FORWARD && j == 2 && used <= HALF) break;
            const float4 p = weights[axis][0][m][j], q = weights[axis][1][m][j];
            const float *a = even + 4 * j, *b = odd + 4 * j;
            e = fmaf(p.w, a[3], fmaf(p.z, a[2], fmaf(p.y, a[1], fmaf(p.x, a[0], e))));
            o = fmaf(q.w, b[3], fmaf(q.z, b[2], fmaf(q.y, b[1], fmaf(q.x, b[0], o))));
        }
        if (!FORWARD) to[(n - 1 - m) * to_stride] = e - o;
        if (FORWARD && 2 * m + 1 < n) to[(2 * m + 1) * to_stride] = o;
        to[(FORWARD ? 2 * m : m) * to_stride] = FORWARD ? e : e + o;
    }
}

__device__ inline int mirror(int index, int n) {
    if (index < n) return index;
    index %= 2 * n;
    return min(index, 2 * n - 1 - index);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    analyse(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const Matrices *matrices,
            unsigned guess) {
    const Job job(work, pass);
    if (job.tile.coding.mode != TRANSFORM) return;
    const int nz = work.room.cube[0], ny = work.room.cube[1], nx = work.room.cube[2], lane = lane_index();
    const int depth = job.tile.size[0], height = job.tile.size[1], swapped = matrices->swapped;
    float *tile = guess ? job.extra(1) : job.values(), *plane = planes[warp_index()];
    if (job.tile.coding.mixed && !guess && warp_index() == 0) {
        float above = 0;
        for (int cell = lane; cell < depth * height * LANES; cell += LANES)
            tile[cell] = above = isnan(tile[cell]) ? above : tile[cell];
    }
    load_weights<true>(matrices);
    // A short tile is filled out from earlier rows, so the last planes go first.
    const float *column = tile + mirror(min(lane, nx - 1), job.tile.size[2]);
    for (int first = (nz - 1) / WARPS * WARPS; first >= 0; first -= WARPS) {
        const int z = first + warp_index();
        if (z < nz) {
            const int before = work.room.flat ? 0 : mirror(z, depth) * height, start = work.room.flat ? z * ny : 0;
#pragma unroll 8
            for (int y = 0; y < ny; y++)
                plane[y * PITCH + lane] = lane < nx ? column[(before + mirror(start + y, height)) * LANES] : 0;
        }
        __syncthreads();
        if (z < nz) {
            if (lane < ny)
                transform_line<true>(plane + lane * PITCH, 1, plane + lane * PITCH, 1, nx, nx, 2, swapped == 2);
            __syncwarp();
            transform_line<true>(plane + lane, PITCH, tile + z * ny * LANES + lane, LANES, ny, ny, 1, swapped == 1);
        }
        __syncthreads();
    }
    for (int line = threadIdx.x; line < ny * LANES && !work.room.flat; line += THREADS) {
        transform_line<true>(tile + line, ny * LANES, tile + line, ny * LANES, nz, nz, 0, swapped == 0);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    synthesise(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const Matrices *matrices,
               unsigned) {
    __shared__ int used_planes;
    const Job job(work, pass);
    if (job.tile.coding.mode != TRANSFORM) return;
    const int nz = work.room.cube[0], ny = work.room.cube[1], nx = work.room.cube[2], lane = lane_index();
    float *tile = job.values(), *plane = planes[warp_index()];
    if (threadIdx.x == 0) used_planes = 0;
    load_weights<false>(matrices);
    for (int z = warp_index(); z < nz; z += WARPS) {
        float *column = tile + z * ny * LANES + lane;
        int own = 0;
#pragma unroll 8
        for (int y = 0; y < ny; y++) {
            float coefficient = plane[y * PITCH + lane] = column[y * LANES];
            if (coefficient != 0) own = y + 1;
        }
        const int rows = __reduce_max_sync(ALL_LANES, own), lanes = 32 - __clz(__ballot_sync(ALL_LANES, own));
        __syncwarp();
        if (rows == 0) continue;
        if (lane < rows) transform_line<false>(plane + lane * PITCH, 1, plane + lane * PITCH, 1, nx, lanes, 2, false);
        __syncwarp();
        transform_line<false>(plane + lane, PITCH, column, LANES, ny, rows, 1, false);
        if (lane == 0) atomicMax(&used_planes, z + 1);
    }
    if (work.room.flat) return;
    __syncthreads();
    for (int line = threadIdx.x; line < ny * LANES; line += THREADS) {
        transform_line<false>(tile + line, ny * LANES, tile + line, ny * LANES, nz, used_planes, 0, false);
    }
    // A short tile's planes close up.
    const int cells = job.tile.size[1] * LANES;
    for (int first = cells; first < job.tile.rows() * LANES && cells < ny * LANES; first += THREADS) {
        const int cell = min(first + int(threadIdx.x), job.tile.rows() * LANES - 1);
        __syncthreads();
        const float value = tile[cell / cells * ny * LANES + cell % cells];
        __syncthreads();
        tile[cell] = value;
    }
}
