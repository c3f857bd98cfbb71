// Matrix products in f32. A block of 128 threads finds 128 x 64 results, 8 x 8 in each thread.
#pragma once

struct Matrix {
    const float *values;
    size_t extents[2], strides[2];
};

constexpr int DEPTH = 16;

// Copies COUNT x DEPTH entries, with neighbouring threads along whichever axis is contiguous.
template <int COUNT>
__device__ inline void stage_panel(float (&panel)[DEPTH][COUNT + 4], const float *values, size_t stride,
                                   size_t depth_stride, size_t count, size_t depth) {
#pragma unroll 4
    for (int item = threadIdx.x; item < COUNT * DEPTH; item += 128) {
        int i = depth_stride == 1 ? item / DEPTH : item % COUNT, k = depth_stride == 1 ? item % DEPTH : item / COUNT;
        panel[k][i] = i < count && k < depth ? values[i * stride + k * depth_stride] : 0;
    }
}

// Layer blockIdx.z of the result holds the sums over that piece of the inner axis.
extern "C" __global__ void __launch_bounds__(128) product(Matrix a, Matrix b, float *result, size_t piece) {
    __shared__ __align__(16) float left[DEPTH][128 + 4], right[DEPTH][64 + 4];
    size_t row = blockIdx.x * size_t{128}, column = blockIdx.y * size_t{64}, rows = a.extents[0],
           columns = b.extents[1];
    size_t end = min(a.extents[1], (blockIdx.z + 1) * piece);
    int down = threadIdx.x / 8 * 4, across = threadIdx.x % 8 * 4;
    float sums[8][8] = {};
    for (size_t k = blockIdx.z * piece; k < end; k += DEPTH) {
        stage_panel<128>(left, a.values + row * a.strides[0] + k * a.strides[1], a.strides[0], a.strides[1], rows - row,
                         end - k);
        stage_panel<64>(right, b.values + column * b.strides[1] + k * b.strides[0], b.strides[1], b.strides[0],
                        columns - column, end - k);
        __syncthreads();
#pragma unroll 2
        for (int step = 0; step < DEPTH; step++) {
            __align__(16) float x[8], y[8];
            for (int half = 0; half < 2; half++) {
                *(float4 *)&x[4 * half] = *(float4 *)&left[step][64 * half + down];
                *(float4 *)&y[4 * half] = *(float4 *)&right[step][32 * half + across];
            }
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++) sums[i][j] = fmaf(x[i], y[j], sums[i][j]);
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        size_t r = row + i / 4 * 64 + down + i % 4;
        float *line = result + (blockIdx.z * rows + r) * columns;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            size_t c = column + half * 32 + across;
            const float *four = &sums[i][4 * half];
            if (r >= rows || c >= columns) continue;
            if (columns % 4 == 0)
                *(float4 *)&line[c] = {four[0], four[1], four[2], four[3]};
            else
                for (int j = 0; j < 4; j++)
                    if (c + j < columns) line[c + j] = four[j];
        }
    }
}
