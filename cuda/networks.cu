// The kernels around the networks that compress: their inputs, and the derivatives in their loss.
#include "codec/mapping.cuh"
#include "view.cuh"

// src/nn/fields.rs mirrors this.
template <class T>
struct Loading {
    View<T> field;
    float *to;
    int64_t shape[3], held[3], components;
    double offsets[5], factor, fill, missing;
};

template <class T>
__device__ void load(const Loading<T> &a) {
    for_each_cell(a.shape, [&](Cell cell) {
        float *to = a.to + ((cell.x * a.shape[1] + cell.y) * a.shape[2] + cell.z) * a.components;
        Cell held = {min(cell.x, a.held[0] - 1), min(cell.y, a.held[1] - 1), min(cell.z, a.held[2] - 1)};
        for (int component = 0; component < a.components; component++) {
            double value = a.field.at(component, held);
            to[component] = is_special(value, a.fill) ? a.missing : (value - a.offsets[component]) * a.factor;
        }
    });
}
KERNELS(load, Loading)

struct Shape {
    size_t batch, extents[3], channels;
};

// One thread's value in a tensor of fields.
struct Place {
    size_t index, cell;
    int channel, at[3], strides[3];
    bool inside;

    __device__ Place(const Shape &shape) {
        index = blockIdx.x * size_t{blockDim.x} + threadIdx.x, cell = index / shape.channels;
        channel = index - cell * shape.channels;
        size_t rest = cell;
        for (int axis = 2, stride = 1; axis >= 0; stride *= shape.extents[axis--]) {
            size_t above = rest / shape.extents[axis];
            at[axis] = rest - above * shape.extents[axis], strides[axis] = stride, rest = above;
        }
        inside = rest < shape.batch;
    }

    // The values one cell down and up an axis, with the ends repeated.
    __device__ float2 sides(const float *values, const Shape &shape, int axis) const {
        int step = strides[axis] * shape.channels;
        return {values[index - (at[axis] > 0 ? step : 0)],
                values[index + (at[axis] + 1 < shape.extents[axis] ? step : 0)]};
    }

    __device__ float laplacian(const float *values, const Shape &shape) const {
        float sum = 0, middle = values[index];
        for (int axis = 0; axis < 3; axis++) {
            float2 both = sides(values, shape, axis);
            sum += (both.y - middle) - (middle - both.x);
        }
        return sum;
    }
};

extern "C" __global__ void laplacian(const float *field, float *result, Shape shape) {
    Place place(shape);
    if (place.inside) result[place.index] = place.laplacian(field, shape);
}

extern "C" __global__ void features(const float *field, const float *laplacian, const float *scales, float *result,
                                    Shape shape) {
    Place place(shape);
    if (!place.inside) return;
    int components = shape.channels;
    float parts[5] = {laplacian[place.index], place.laplacian(laplacian, shape)},
          *to = result + place.cell * (5 * components + 1);
    for (int axis = 0; axis < 3; axis++) {
        float2 both = place.sides(field, shape, axis);
        parts[2 + axis] =
            (both.y - both.x) * (place.at[axis] == 0 || place.at[axis] + 1 == shape.extents[axis] ? 1 : 0.5f);
    }
    for (int part = 0; part < 5; part++)
        to[part * components + place.channel] = parts[part] * scales[part * components + place.channel];
    if (place.channel == 0) to[5 * components] = scales[5 * components];
}

// src/autoencoder/derivatives.rs mirrors this.
struct Mixture {
    int inputs, reach;
    float weights[3][4];
    // By result: the axis, input and sign of each of three terms.
    struct {
        int axis, input;
        float sign;
    } terms[4][3];
};

extern "C" __global__ void mix_derivatives(const float *field, float *result, Shape shape,
                                           const __grid_constant__ Mixture mixture) {
    Place place(shape);
    if (!place.inside) return;
    float sum = 0;
    for (auto term : mixture.terms[place.channel]) {
        int axis = term.axis, at = axis == 0 ? place.at[0] : axis == 1 ? place.at[1] : place.at[2];
        int step = (axis == 0 ? place.strides[0] : axis == 1 ? place.strides[1] : 1) * mixture.inputs;
        int extent = axis == 0 ? shape.extents[0] : axis == 1 ? shape.extents[1] : shape.extents[2];
        const float *middle = field + place.cell * mixture.inputs + term.input;
        for (int k = 1; k <= mixture.reach; k++)
            sum += term.sign * mixture.weights[axis][k - 1] *
                   ((at + k < extent ? middle[k * step] : 0) - (at >= k ? middle[-k * step] : 0));
    }
    result[place.index] = sum;
}
