// 3D convolutions and their weights' gradients on the tensor cores: bfloat16 operands, f32 sums.
//
// A block stages a tile of cells and its halo in shared memory, sixteen channels at a time. A row of sixteen cells
// is then one operand of mma.sync for every tap. A stride of two splits the finer grid into eight phases, each a
// plain convolution with some of the taps. src/nn/convolution/cuda.rs mirrors the structs.
#include "common.cuh"
#include "nn/activation.cuh"

constexpr int TILE_0 = 4, TILE_1 = 8, TILE_2 = 16, THREADS = 256, WARPS = THREADS / 32, CHUNK = 16;
// The rows of a tile that each warp convolves.
constexpr int ROWS = TILE_0 * TILE_1 / WARPS;

struct Taps {
    int count, origin, first, step;
};

struct Geometry {
    int batch, from[3], to[3], tiles[3], inputs, outputs, size, input_step, output_step;
    Taps taps[2];

    __device__ Taps taps_of(int phase, int axis) const { return phase >> (2 - axis) & 1 ? taps[1] : taps[0]; }
};

struct Fused {
    const float *scales, *gains, *bias, *residual;
    float limit, slope, gate;
};

struct Tile {
    int sample, corner[3];

    __device__ Tile(const Geometry &g, int index) {
        corner[2] = index % g.tiles[2] * TILE_2, index /= g.tiles[2];
        corner[1] = index % g.tiles[1] * TILE_1, index /= g.tiles[1];
        corner[0] = index % g.tiles[0] * TILE_0, sample = index / g.tiles[0];
    }
};

// A staged box: two planes of eight channels, which lie half the banks apart.
struct Box {
    int n0, n1, n2;

    __device__ int cells() const { return n0 * n1 * n2; }
    __device__ int plane() const { return cells() + 4; }
};

__device__ inline Box box_for(Taps t0, Taps t1, Taps t2) {
    return {TILE_0 + t0.count - 1, TILE_1 + t1.count - 1, TILE_2 + t2.count - 1};
}

__device__ inline uint32_t two_bfloats(float low, float high) {
    uint32_t both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}

template <bool TRANSPOSED>
__device__ inline void load_matrices(uint32_t (&to)[4], uint32_t address) {
    if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(address)
                     : "memory");
}

__device__ inline void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, "
        "%2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Stages the cells at `origin + step * index` of one sample, and zeros for those outside it.
__device__ inline void stage(uint4 *staged, Box box, const float *field, const int (&extents)[3], int channels,
                             int sample, int3 origin, int step, int chunk, const float *scales, float limit) {
    int half = threadIdx.x & 1, first = chunk * CHUNK + 8 * half, present = channels - first;
    bool quads = channels % 4 == 0 && (size_t)field % 16 == 0;
    float factors[8];
#pragma unroll
    for (int c = 0; c < 8; c++) factors[c] = scales && c < present ? scales[first + c] : 0;
    // Exact for boxes of this size.
    unsigned by_n2 = (1 << 20) / box.n2 + 1, by_n1 = (1 << 20) / box.n1 + 1;
#pragma unroll 2
    for (int cell = threadIdx.x / 2; cell < box.cells(); cell += THREADS / 2) {
        int line = cell * by_n2 >> 20, layer = line * by_n1 >> 20;
        unsigned i = origin.x + step * layer, j = origin.y + step * (line - layer * box.n1),
                 k = origin.z + step * (cell - line * box.n2);
        __align__(16) float v[8] = {};
        if (i < extents[0] && j < extents[1] && k < extents[2] && present > 0) {
            const float *from =
                field + size_t{((sample * extents[0] + i) * extents[1] + j) * extents[2] + k} * channels + first;
            if (quads) {
                *(float4 *)v = __ldg((const float4 *)from);
                if (present > 4) *(float4 *)(v + 4) = __ldg((const float4 *)from + 1);
            } else {
#pragma unroll
                for (int c = 0; c < 8; c++)
                    if (c < present) v[c] = __ldg(from + c);
            }
            // fmaxf drops a NaN, as `clamp` does.
            if (scales)
#pragma unroll
                for (int c = 0; c < 8; c++) v[c] = rintf(fminf(fmaxf(v[c] * factors[c], -limit), limit));
        }
        staged[half * box.plane() + cell] = {two_bfloats(v[0], v[1]), two_bfloats(v[2], v[3]), two_bfloats(v[4], v[5]),
                                             two_bfloats(v[6], v[7])};
    }
}

// A gate's value and its factor are neighbouring columns, so that one thread holds both.
__device__ inline int output_of(int column, int outputs, bool gated) {
    return gated ? column / 2 + column % 2 * (outputs / 2) : column;
}

struct WeightStrides {
    int input, output;
};

// Rewrites the weights as the instruction takes them: [tap, chunk of inputs, group of outputs, lane].
extern "C" __global__ void pack_weights(Geometry g, const float *weights, WeightStrides strides, float gate, int groups,
                                        uint2 *packed) {
    int fragment = blockIdx.x * WARPS + threadIdx.x / 32, chunks = (g.inputs + CHUNK - 1) / CHUNK, lane = lane_index();
    int tap = fragment / (groups * chunks), column = fragment % groups * 8 + lane / 4;
    if (tap >= g.size * g.size * g.size) return;
    const float *from =
        weights + size_t(tap) * g.inputs * g.outputs + output_of(column, g.outputs, gate > 0) * strides.output;
    float w[4];
    for (int i = 0; i < 4; i++) {
        int input = fragment / groups % chunks * CHUNK + lane % 4 * 2 + i % 2 + i / 2 * 8;
        w[i] = input < g.inputs && column < g.outputs ? from[input * strides.input] : 0;
    }
    packed[fragment * 32 + lane] = {two_bfloats(w[0], w[1]), two_bfloats(w[2], w[3])};
}

template <int GROUPS>
__device__ inline void convolve(const Geometry &g, const Fused &fused, const float *x, const uint2 *packed,
                                float *result) {
    extern __shared__ uint4 staged[];
    Tile tile(g, blockIdx.x);
    int lane = lane_index(), warp = threadIdx.x / 32, layer = warp * ROWS / TILE_1, line = warp * ROWS % TILE_1;
    int chunks = (g.inputs + CHUNK - 1) / CHUNK, groups = gridDim.y * GROUPS, phases = g.input_step == 1 ? 1 : 8;
    int i = (tile.corner[0] + layer) * g.output_step + (blockIdx.z >> 2);
    float sums[ROWS][GROUPS][4] = {};
    for (int pass = 0; pass < phases * chunks; pass++) {
        int phase = pass % phases + blockIdx.z, chunk = pass / phases, step = g.input_step;
        Taps t0 = g.taps_of(phase, 0), t1 = g.taps_of(phase, 1), t2 = g.taps_of(phase, 2);
        Box box = box_for(t0, t1, t2);
        int3 origin = {tile.corner[0] * step + t0.origin, tile.corner[1] * step + t1.origin,
                       tile.corner[2] * step + t2.origin};
        if (pass > 0) __syncthreads();
        stage(staged, box, x, g.from, g.inputs, tile.sample, origin, step, chunk, fused.scales, fused.limit);
        __syncthreads();
        if (i >= g.to[0]) continue;
        uint32_t corner =
            __cvta_generic_to_shared(staged + lane / 16 * box.plane() + (layer * box.n1 + line) * box.n2 + lane % 16);
        int per_tap = chunks * groups * 32;
        for (int a = 0; a < t0.count; a++)
            for (int c = 0; c < t2.count; c++) {
                // Moving one tap along axis 1 needs only one new row.
                uint32_t address = corner + 16 * (a * box.n1 * box.n2 + c), rows[ROWS + 4][4];
                int tap = ((t0.first + a * t0.step) * g.size + t1.first) * g.size + t2.first + c * t2.step;
                const uint2 *weights = packed + tap * per_tap + (chunk * groups + blockIdx.y * GROUPS) * 32 + lane;
#pragma unroll
                for (int row = 0; row < ROWS - 1; row++) load_matrices<false>(rows[row], address + 16 * row * box.n2);
#pragma unroll
                for (int b = 0; b < 5; b++) {
                    if (b >= t1.count) break;
                    load_matrices<false>(rows[b + ROWS - 1], address + 16 * (b + ROWS - 1) * box.n2);
#pragma unroll
                    for (int group = 0; group < GROUPS; group++) {
                        uint2 w = __ldg(weights + group * 32);
#pragma unroll
                        for (int row = 0; row < ROWS; row++) multiply_add(sums[row][group], rows[b + row], w.x, w.y);
                    }
                    weights += t1.step * g.size * per_tap;
                }
            }
    }
    if (i >= g.to[0]) return;
    bool gated = fused.gate > 0;
    int results = gated ? g.outputs / 2 : g.outputs;
    bool pairs = !gated && results % 2 == 0 && (size_t)fused.residual % 8 == 0;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        int column = (blockIdx.y * GROUPS + group) * 8 + lane % 4 * 2;
        if (column >= g.outputs) break;
        float gains[2], bias[2];
        for (int n = 0; n < 2; n++) {
            int output = output_of(min(column + n, g.outputs - 1), g.outputs, gated);
            gains[n] = fused.gains ? fused.gains[output] : 1, bias[n] = fused.bias ? fused.bias[output] : 0;
        }
#pragma unroll
        for (int item = 0; item < 2 * ROWS; item++) {
            int j = (tile.corner[1] + line + item / 2) * g.output_step + (blockIdx.z >> 1 & 1);
            int k = (tile.corner[2] + lane / 4 + item % 2 * 8) * g.output_step + (blockIdx.z & 1);
            if (j >= g.to[1] || k >= g.to[2]) continue;
            size_t at = size_t(((tile.sample * g.to[0] + i) * g.to[1] + j) * g.to[2] + k) * results +
                        (gated ? column / 2 : column);
            float2 v = {leaky(sums[item / 2][group][item % 2 * 2] * gains[0] + bias[0], fused.slope),
                        leaky(sums[item / 2][group][item % 2 * 2 + 1] * gains[1] + bias[1], fused.slope)};
            if (pairs) {
                if (fused.residual) {
                    float2 old = *(const float2 *)(fused.residual + at);
                    v.x += old.x, v.y += old.y;
                }
                *(float2 *)(result + at) = v;
            } else {
                if (gated) v.x *= clamp(v.y, -fused.gate, fused.gate);
                result[at] = fused.residual ? v.x + fused.residual[at] : v.x;
                if (!gated && column + 1 < results)
                    result[at + 1] = fused.residual ? v.y + fused.residual[at + 1] : v.y;
            }
        }
    }
}

#define CONVOLVE(OUTPUTS)                                                                                 \
    extern "C" __global__ void __launch_bounds__(THREADS, 2)                                              \
        convolve_##OUTPUTS(Geometry g, Fused fused, const float *x, const uint2 *packed, float *result) { \
        convolve<OUTPUTS / 8>(g, fused, x, packed, result);                                               \
    }
CONVOLVE(8)
CONVOLVE(16)
CONVOLVE(24)
CONVOLVE(32)

// A block sums sixteen inputs by sixteen outputs over its share of the tiles, with EACH taps in every warp.
template <int EACH>
__device__ inline void correlate(const Geometry &g, const float *x, const float *gradient, float *parts) {
    extern __shared__ uint4 staged[];
    int lane = lane_index(), warp = threadIdx.x / 32, chunks = (g.inputs + CHUNK - 1) / CHUNK, step = g.input_step;
    int input_chunk = blockIdx.y % chunks, output_chunk = blockIdx.y / chunks;
    Taps t0 = g.taps_of(blockIdx.z, 0), t1 = g.taps_of(blockIdx.z, 1), t2 = g.taps_of(blockIdx.z, 2);
    Box box = box_for(t0, t1, t2), plain = {TILE_0, TILE_1, TILE_2};
    uint4 *staged_gradient = staged + 2 * box.plane();
    int taps = t0.count * t1.count * t2.count;
    auto tap_of = [&](int n) {
        int tap = n * WARPS + warp;
        return int3{tap / (t1.count * t2.count), tap / t2.count % t1.count, tap % t2.count};
    };
    uint32_t corners[EACH];
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        int3 t = tap_of(n);
        corners[n] = __cvta_generic_to_shared(staged + lane / 8 % 2 * box.plane() + (t.x * box.n1 + t.y) * box.n2 +
                                              t.z + lane / 16 * 8 + lane % 8);
    }
    uint32_t gradient_corner = __cvta_generic_to_shared(staged_gradient + lane / 16 * plain.plane() + lane % 16);
    float sums[EACH][2][4] = {};
    for (int index = blockIdx.x; index < g.batch * g.tiles[0] * g.tiles[1] * g.tiles[2]; index += gridDim.x) {
        Tile tile(g, index);
        int3 corner = {tile.corner[0], tile.corner[1], tile.corner[2]};
        int3 origin = {corner.x * step + t0.origin, corner.y * step + t1.origin, corner.z * step + t2.origin};
        stage(staged, box, x, g.from, g.inputs, tile.sample, origin, step, input_chunk, nullptr, 0);
        stage(staged_gradient, plain, gradient, g.to, g.outputs, tile.sample, corner, 1, output_chunk, nullptr, 0);
        __syncthreads();
        int layers = min(TILE_0, g.to[0] - corner.x), lines = min(TILE_1, g.to[1] - corner.y);
        for (int layer = 0; layer < layers; layer++)
#pragma unroll 1
            for (int line = 0; line < lines; line++) {
                uint32_t a[4], b[4];
                load_matrices<true>(b, gradient_corner + 16 * (layer * TILE_1 + line) * TILE_2);
#pragma unroll
                for (int n = 0; n < EACH; n++) {
                    if (n * WARPS + warp >= taps) break;
                    load_matrices<true>(a, corners[n] + 16 * (layer * box.n1 + line) * box.n2);
                    multiply_add(sums[n][0], a, b[0], b[1]);
                    multiply_add(sums[n][1], a, b[2], b[3]);
                }
            }
        __syncthreads();
    }
#pragma unroll
    for (int n = 0; n < EACH; n++) {
        if (n * WARPS + warp >= taps) break;
        int3 t = tap_of(n);
        int tap = ((t0.first + t.x * t0.step) * g.size + t1.first + t.y * t1.step) * g.size + t2.first + t.z * t2.step;
        float *matrix = parts + (size_t{blockIdx.x} * g.size * g.size * g.size + tap) * g.inputs * g.outputs;
#pragma unroll
        for (int item = 0; item < 8; item++) {
            int input = input_chunk * CHUNK + lane / 4 + item / 2 % 2 * 8;
            int output = output_chunk * CHUNK + item / 4 * 8 + lane % 4 * 2 + item % 2;
            if (input < g.inputs && output < g.outputs)
                matrix[input * g.outputs + output] = sums[n][item / 4][item % 4];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    correlate_3(Geometry g, const float *x, const float *gradient, float *parts) {
    correlate<4>(g, x, gradient, parts);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    correlate_5(Geometry g, const float *x, const float *gradient, float *parts) {
    correlate<16>(g, x, gradient, parts);
}

// The gate's result or, given the gradient of that, the gradient of both halves.
extern "C" __global__ void gate(const float *both, const float *gradient, float *result, size_t count, size_t half,
                                float limit) {
    size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x, at = i + i / half * half;
    if (i >= count) return;
    float value = both[at], factor = both[at + half];
    if (gradient) {
        result[at] = gradient[i] * clamp(factor, -limit, limit);
        result[at + half] = fabsf(factor) <= limit ? gradient[i] * value : 0;
    } else {
        result[i] = value * clamp(factor, -limit, limit);
    }
}
