// The network that steers a cell's kriging, and its gradient: src/reconstruct/steered/cell/network.rs.
// A lane keeps its own edge's activations in registers.
#pragma once
#include "../tf32.cuh"
#include "edges.cuh"

constexpr int WIDTH = 32, EDGE_OUTPUTS = 22, CELL_OUTPUTS = 5;

struct Weights {
    float embed[WIDTH][WIDTH], embed_bias[WIDTH], own[WIDTH][WIDTH], own_bias[WIDTH];
    float pooled[WIDTH][WIDTH], out[WIDTH][WIDTH];
    float edge[EDGE_OUTPUTS][WIDTH], edge_bias[EDGE_OUTPUTS], cell[CELL_OUTPUTS][WIDTH], cell_bias[CELL_OUTPUTS];
};

struct Heads {
    float mix[6], extra[3], nugget, weighted[6], plain[6];
    // The same in every lane.
    float cell[CELL_OUTPUTS];
};

// A warp's shared memory. Rows and columns are both free of bank conflicts.
struct alignas(16) Tile {
    float rows[32][36];

    // Writes each lane's values down its column.
    template <int N>
    __device__ __forceinline__ void put(const float *values) {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < N; i++) rows[i][lane_index()] = values[i];
        __syncwarp();
    }
};

// `from` is aligned to 16 bytes.
template <int N>
__device__ __forceinline__ void load_quads(float *to, const float *from) {
#pragma unroll
    for (int i = 0; i < N; i += 4) {
        const float4 quad = *reinterpret_cast<const float4 *>(from + i);
        to[i] = quad.x, to[i + 1] = quad.y, to[i + 2] = quad.z, to[i + 3] = quad.w;
    }
}

template <int N>
__device__ __forceinline__ void store_quads(float *to, const float *from) {
#pragma unroll
    for (int i = 0; i < N; i += 4)
        *reinterpret_cast<float4 *>(to + i) = {from[i], from[i + 1], from[i + 2], from[i + 3]};
}

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(fminf(-x, 60))); }

// The eight values of a row that this lane gives the tensor cores.
struct Fragment {
    Split values[8];

    __device__ __forceinline__ Fragment(const float *row) {
        float own[8];
        load_quads<8>(own, row + lane_index() % 4 * 8);
#pragma unroll
        for (int i = 0; i < 8; i++) values[i] = own[i];
    }
};

// On the tensor cores: plain multiply-adds would wait on shared memory, from which every lane would read every weight.
template <int OUTPUTS>
__device__ __forceinline__ void dense(Tile &tile, float *outputs, const float (*matrix)[WIDTH], const float *inputs) {
    const int lane = lane_index(), group = lane / 4;
    __syncwarp();
    store_quads<WIDTH>(tile.rows[lane], inputs);
    __syncwarp();
#pragma unroll 1
    for (int edge = group; edge < K; edge += 16) {
        const Fragment upper(tile.rows[edge]), lower(tile.rows[edge + 8]);
        __syncwarp();
#pragma unroll
        for (int first = 0; first < OUTPUTS; first += 8) {
            const Fragment column(matrix[min(first + group, OUTPUTS - 1)]);
            float sums[4] = {};
#pragma unroll
            for (int k = 0; k < 8; k += 2) multiply_add(sums, upper.values + k, lower.values + k, column.values + k);
            *reinterpret_cast<float2 *>(&tile.rows[edge][first + lane % 4 * 2]) = {sums[0], sums[1]};
            *reinterpret_cast<float2 *>(&tile.rows[edge + 8][first + lane % 4 * 2]) = {sums[2], sums[3]};
        }
    }
    __syncwarp();
    float row[WIDTH];
    load_quads<OUTPUTS>(row, tile.rows[lane]);
#pragma unroll
    for (int o = 0; o < OUTPUTS; o++) outputs[o] = row[o];
}

// Gives lane i the warp's sum of value i.
template <int N>
__device__ __forceinline__ float sums(Tile &tile, const float *values) {
    tile.put<N>(values);
    float row[K], sum = 0;
    load_quads<K>(row, tile.rows[lane_index() % N]);
#pragma unroll
    for (float value : row) sum += value;
    return sum;
}

struct Activations {
    float embedded[WIDTH], first[WIDTH], mixed[WIDTH], gate[WIDTH], second[WIDTH];
    // Lane i has those of activation i.
    float first_mean, second_mean;

    __device__ __forceinline__ void forward(Tile &tile, const Weights &w, const float *features, Heads &heads) {
        const int lane = lane_index();
        dense<WIDTH>(tile, embedded, w.embed, features);
#pragma unroll
        for (int o = 0; o < WIDTH; o++) embedded[o] += w.embed_bias[o], first[o] = embedded[o] * sigmoid(embedded[o]);
        first_mean = sums<WIDTH>(tile, first) * (1.f / K);
        // Each lane starts at its own column, and so in its own bank.
        float bias = w.own_bias[lane];
#pragma unroll 8
        for (int i = 0; i < WIDTH; i++)
            bias = fmaf(w.pooled[lane][i ^ lane], __shfl_xor_sync(ALL_LANES, first_mean, i), bias);
        dense<WIDTH>(tile, mixed, w.own, first);
#pragma unroll
        for (int o = 0; o < WIDTH; o++)
            mixed[o] += __shfl_sync(ALL_LANES, bias, o), gate[o] = mixed[o] * sigmoid(mixed[o]);
        dense<WIDTH>(tile, second, w.out, gate);
#pragma unroll
        for (int o = 0; o < WIDTH; o++) second[o] += first[o];
        second_mean = sums<WIDTH>(tile, second) * (1.f / K);
        float *outputs = reinterpret_cast<float *>(&heads);
        dense<EDGE_OUTPUTS>(tile, outputs, w.edge, second);
#pragma unroll
        for (int o = 0; o < EDGE_OUTPUTS; o++) outputs[o] += w.edge_bias[o];
#pragma unroll
        for (int o = 0; o < CELL_OUTPUTS; o++) heads.cell[o] = warp_sum(w.cell[o][lane] * second_mean) + w.cell_bias[o];
    }

    // Writes a layer's matrix gradient, and adds to the gradient of its inputs.
    template <int OUTPUTS>
    static __device__ __forceinline__ void dense_back(Tile &tile, float (*into)[WIDTH], const float (*matrix)[WIDTH],
                                                      const float *inputs, const float *d, float *d_inputs) {
        const int lane = lane_index();
        float input[K], row[WIDTH];
        tile.put<WIDTH>(inputs);
        load_quads<K>(input, tile.rows[lane]);
        tile.put<OUTPUTS>(d);
#pragma unroll 1
        for (int o = 0; o < OUTPUTS; o++) {
            load_quads<K>(row, tile.rows[o]);
            into[o][lane] = inner<K>(row, input);
            if (!d_inputs) continue;
            load_quads<WIDTH>(row, matrix[o]);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) d_inputs[i] = fmaf(row[i], tile.rows[o][lane], d_inputs[i]);
        }
    }

    static __device__ __forceinline__ void silu_back(float *d, const float *inputs) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const float s = sigmoid(inputs[i]);
            d[i] *= s * (inputs[i] - inputs[i] * s + 1);
        }
    }

    // Writes all of the weights' gradient, given that of the heads.
    __device__ __forceinline__ void backward(Tile &tile, const Weights &w, const float *features, const Heads &d,
                                             Weights &into) const {
        const int lane = lane_index();
        float d_second[WIDTH], d_mixed[WIDTH] = {}, shared = 0;
#pragma unroll
        for (int o = 0; o < CELL_OUTPUTS; o++) {
            if (lane == 0) into.cell_bias[o] = d.cell[o];
            into.cell[o][lane] = d.cell[o] * second_mean;
            shared = fmaf(w.cell[o][lane], d.cell[o] / K, shared);
        }
        const float *d_outputs = reinterpret_cast<const float *>(&d);
        const float edge_bias = sums<EDGE_OUTPUTS>(tile, d_outputs);
        if (lane < EDGE_OUTPUTS) into.edge_bias[lane] = edge_bias;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) d_second[i] = __shfl_sync(ALL_LANES, shared, i);
        dense_back<EDGE_OUTPUTS>(tile, into.edge, w.edge, second, d_outputs, d_second);

        dense_back<WIDTH>(tile, into.out, w.out, gate, d_second, d_mixed);
        silu_back(d_mixed, mixed);
        const float bias = sums<WIDTH>(tile, d_mixed);
        into.own_bias[lane] = bias;
        shared = 0;
#pragma unroll 1
        for (int o = 0; o < WIDTH; o++) {
            const float d_output = __shfl_sync(ALL_LANES, bias, o);
            into.pooled[o][lane] = d_output * first_mean;
            shared = fmaf(w.pooled[o][lane], d_output / K, shared);
        }
        float(&d_first)[WIDTH] = d_second;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) d_first[i] += __shfl_sync(ALL_LANES, shared, i);
        dense_back<WIDTH>(tile, into.own, w.own, first, d_mixed, d_first);

        silu_back(d_first, embedded);
        into.embed_bias[lane] = sums<WIDTH>(tile, d_first);
        dense_back<WIDTH>(tile, into.embed, w.embed, features, d_first, nullptr);
    }
};
