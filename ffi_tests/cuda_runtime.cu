// A host that uses the CUDA runtime: its context, its stream, its memory and its kernels.
#include <cuda_runtime.h>

#include <eddypack.hpp>

#include "check.h"

constexpr int N = 40, CELLS = N * N * N;

__global__ void fill(float *values) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell < CELLS) values[cell] = cell % N + cell / N % N;
}

int main() {
    cudaStream_t stream;
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) {
        puts("skipped: the CUDA runtime needs a real GPU");
        return SKIPPED;
    }
    float *values;
    CHECK(cudaMallocAsync(&values, CELLS * sizeof(float), stream) == cudaSuccess);
    fill<<<(CELLS + 255) / 256, 256, 0, stream>>>(values);

    eddy::Compressor compressor(eddy::Execution().cuda_stream(stream));
    auto compressed = compressor.compress(eddy::field(values, {N, N, N}), eddy::lossless());
    std::vector<float> decoded(CELLS);
    compressor.decompress(compressed, eddy::field(decoded.data(), {N, N, N}));
    for (int cell = 0; cell < CELLS; cell++) CHECK(decoded[cell] == cell % N + cell / N % N);
    CHECK(cudaFreeAsync(values, stream) == cudaSuccess && cudaStreamSynchronize(stream) == cudaSuccess);
}
