// A field as kernels take it: `View` in src/device/view.rs.
#pragma once
#include "common.cuh"

struct Cell {
    int64_t x, y, z;

    __device__ int64_t &operator[](int axis) { return axis == 0 ? x : axis == 1 ? y : z; }
};

template <class T>
struct View {
    T *components[5];
    int64_t strides[3];

    __device__ int64_t offset(Cell cell) const {
        return cell.x * strides[0] + cell.y * strides[1] + cell.z * strides[2];
    }
    __device__ T &at(int component, Cell cell) const { return components[component][offset(cell)]; }
};

// Shares the cells of a box among the threads of a `Launch::strided`.
template <class Visit>
__device__ void for_each_cell(const int64_t (&shape)[3], Visit visit) {
    const int64_t cells = shape[0] * shape[1] * shape[2], step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; index < cells; index += step) {
        const int64_t row = index / shape[2], plane = row / shape[1];
        visit(Cell{plane, row - plane * shape[1], index - row * shape[2]});
    }
}

// Defines the kernels NAME_f32 and NAME_f64, which call NAME with their one argument.
#define KERNELS(NAME, Arguments)                                                                   \
    extern "C" __global__ void NAME##_f32(const __grid_constant__ Arguments<float> a) { NAME(a); } \
    extern "C" __global__ void NAME##_f64(const __grid_constant__ Arguments<double> a) { NAME(a); }
