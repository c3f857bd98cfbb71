// Matrix products in f32, on the tensor cores. A block of four warps finds 128 x 64 results.
//
// A product does not depend on which lane has which rows, columns and terms. So each lane takes squares of 4 x 4
// entries, which it reads straight from memory along whichever axis is contiguous.
#pragma once
#include "../tf32.cuh"

struct Matrix {
    const float *values;
    size_t extents[2], strides[2];
};

constexpr int DEPTH = 16;

// Four rows or columns of an operand.
struct Band {
    const float *values;
    size_t stride, depth_stride;
    int64_t count;
    bool aligned;

    __device__ Band(const Matrix &m, int axis, size_t first)
        : values(m.values + first * m.strides[axis]),
          stride(m.strides[axis]),
          depth_stride(m.strides[1 - axis]),
          count(m.extents[axis] - first),
          aligned(count >= 4 && size_t(m.values) % 16 == 0 && m.strides[0] * m.strides[1] % 4 == 0) {}

    // Four terms of each from `k` on, with zeros past the matrix or from `end` on.
    __device__ __forceinline__ void read(Split (&square)[4][4], size_t k, size_t end) const {
        const float *first = values + k * depth_stride;
        float entries[4][4] = {};
        if (aligned && k + 4 <= end && depth_stride == 1) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float4 quad = __ldg(reinterpret_cast<const float4 *>(first + i * stride));
                entries[i][0] = quad.x, entries[i][1] = quad.y, entries[i][2] = quad.z, entries[i][3] = quad.w;
            }
        } else if (aligned && k + 4 <= end) {
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const float4 quad = __ldg(reinterpret_cast<const float4 *>(first + j * depth_stride));
                entries[0][j] = quad.x, entries[1][j] = quad.y, entries[2][j] = quad.z, entries[3][j] = quad.w;
            }
        } else if (count > 0 && k < end) {
#pragma unroll
            for (int i = 0; i < 16; i++)
                if (i / 4 < count && k + i % 4 < end)
                    entries[i / 4][i % 4] = first[i / 4 * stride + i % 4 * depth_stride];
        }
#pragma unroll
        for (int i = 0; i < 16; i++) square[i / 4][i % 4] = entries[i / 4][i % 4];
    }
};

// Layer blockIdx.z of the result holds the sums over that piece of the inner axis.
extern "C" __global__ void __launch_bounds__(128, 3) product(Matrix a, Matrix b, float *result, size_t piece) {
    const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    const size_t row = blockIdx.x * size_t{128} + threadIdx.x / 32 * 32, column = blockIdx.y * size_t{64};
    const size_t rows = a.extents[0], columns = b.extents[1], end = min(a.extents[1], (blockIdx.z + 1) * piece);
    if (row >= rows) return;
    const Band left(a, 0, row + 4 * group), right[2] = {{b, 1, column + 4 * group}, {b, 1, column + 32 + 4 * group}};
    // By half of the columns, column of a square, and pair of its rows.
    float sums[2][4][2][4] = {};
    for (size_t k = blockIdx.z * piece; k < end; k += DEPTH) {
        Split x[4][4], y[4][4];
        left.read(x, k + 4 * member, end);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            if (column + 32 * half >= columns) break;
            right[half].read(y, k + 4 * member, end);
#pragma unroll
            for (int i = 0; i < 16; i++) {
                const int j = i % 4, pair = i / 4 % 2, term = i / 8 * 2;
                multiply_add(sums[half][j][pair], x[2 * pair] + term, x[2 * pair + 1] + term, y[j] + term);
            }
        }
    }
#pragma unroll
    for (int quad = 0; quad < 16; quad++) {
        const int i = quad / 4, half = quad / 2 % 2, side = quad % 2;
        const size_t r = row + 4 * group + i, c = column + 32 * half + 8 * member + 4 * side;
        if (r >= rows || c >= columns) continue;
        const auto sum = [&](int j) { return sums[half][j][i / 2][i % 2 * 2 + side]; };
        float *to = result + (blockIdx.z * rows + r) * columns + c;
        if (columns % 4 == 0) {
            *reinterpret_cast<float4 *>(to) = {sum(0), sum(1), sum(2), sum(3)};
        } else {
#pragma unroll
            for (int j = 0; j < 4; j++)
                if (c + j < columns) to[j] = sum(j);
        }
    }
}
