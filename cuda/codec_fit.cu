// What a fit needs of the device: samples, their Gram matrices, and counts of symbols.
// Mirrors src/codec/cpu/gram.rs.
#include "codec/batch.cuh"
#include "codec/contexts.cuh"

constexpr int GRAM_PARTS = 8, INTERLEAVED = 8, GROUPS = 8;

struct Column {
    unsigned plane;
    int offset;
    unsigned relative;
};

struct Gram {
    const float *samples, *filter;
    float *weights;
    double *matrices;
    unsigned pitch, columns, filter_length, length, runs;
    float spread, floor;
    unsigned unused;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    sample_planes(const __grid_constant__ Work work, const Probe *probes, unsigned count, const Column *columns,
                  unsigned pitch, float *samples) {
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    const Probe probe = probes[index / pitch];
    const Column column = columns[index % pitch];
    const float *cell = work.plane(column.plane, probe.tile) + probe.cell;
    samples[index] = column.relative ? cell[column.offset] - cell[0] : cell[column.offset];
}

// Eight threads share a sample, each with one of its interleaved sums.
extern "C" __global__ void __launch_bounds__(THREADS) weigh(const __grid_constant__ Gram gram) {
    const unsigned index = min((blockIdx.x * THREADS + threadIdx.x) / INTERLEAVED, gram.length * gram.runs - 1);
    const float *sample = gram.samples + size_t(index) * gram.pitch;
    float own_residual = 0, own_size = 0, residual = 0, size = 0;
    for (unsigned column = threadIdx.x % INTERLEAVED; column < gram.columns; column += INTERLEAVED) {
        own_residual = fmaf(column < gram.filter_length ? gram.filter[column] : 0, sample[column], own_residual);
        own_size += fabsf(sample[column]);
    }
    for (int part = 0; part < INTERLEAVED; part++) {
        residual += __shfl_sync(ALL_LANES, own_residual, part, INTERLEAVED),
            size += __shfl_sync(ALL_LANES, own_size, part, INTERLEAVED);
    }
    const float weight = 1 / (fmaf(gram.spread, size / gram.columns, fabsf(residual)) + gram.floor);
    if (threadIdx.x % INTERLEAVED == 0) gram.weights[index] = weight > 0 ? weight : 0;
}

// A block takes 32 entries of one row of one matrix, and each warp one part of the samples.
extern "C" __global__ void __launch_bounds__(GRAM_PARTS *LANES) multiply(const __grid_constant__ Gram gram) {
    __shared__ double parts[GRAM_PARTS][LANES];
    const unsigned run = blockIdx.x, i = blockIdx.y, j = blockIdx.z * LANES + lane_index();
    const unsigned each = (gram.length + GRAM_PARTS - 1) / GRAM_PARTS,
                   end = min((warp_index() + 1) * each, gram.length);
    double sum = 0;
    if (j <= i) {
#pragma unroll 8
        for (unsigned index = run * gram.length + warp_index() * each; index < run * gram.length + end; index++) {
            const float *sample = gram.samples + size_t(index) * gram.pitch;
            const double weight = gram.weights[index], weighted = weight * sample[i], plain = sample[j];
            if (weight > 0) sum = fma(weighted, plain, sum);
        }
    }
    parts[warp_index()][lane_index()] = sum;
    __syncthreads();
    if (warp_index() > 0 || j >= gram.columns) return;
    for (int part = 1; part < GRAM_PARTS; part++) sum += parts[part][lane_index()];
    gram.matrices[(size_t(run) * gram.columns + i) * gram.columns + j] = sum;
}

// Adds a tile's records to its group's counts. The entry after the last group's is the most rows that a tile wanted.
extern "C" __global__ void __launch_bounds__(1024) count(const __grid_constant__ Work work, unsigned *counts) {
    __shared__ unsigned own[CONTEXTS * TOKENS];
    const Cursor &cursor = work.cursors[blockIdx.x];
    if (threadIdx.x == 0) atomicMax(counts + GROUPS * CONTEXTS * TOKENS, cursor.position);
    if (cursor.weight == 0 || cursor.position > work.room.records) return;
    for (unsigned i = threadIdx.x; i < CONTEXTS * TOKENS; i += blockDim.x) own[i] = 0;
    __syncthreads();
    unsigned raw = 0;
    for (unsigned i = threadIdx.x; i < cursor.position * LANES; i += blockDim.x) {
        const unsigned record = work.records_of(blockIdx.x)[i];
        raw += raw_count(record);
        if (record >> CONTEXT_SHIFT != IDLE) atomicAdd(&own[record >> TOKEN_SHIFT], 1);
    }
    atomicAdd(&own[0], raw);
    __syncthreads();
    for (unsigned i = threadIdx.x; i < CONTEXTS * TOKENS; i += blockDim.x) {
        if (own[i]) atomicAdd(counts + work.tiles[blockIdx.x].group * CONTEXTS * TOKENS + i, own[i]);
    }
}
