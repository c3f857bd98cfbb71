// Maps, their derivatives, broadcasting arithmetic and strided copies. src/nn/elementwise.rs mirrors this.
#pragma once
#include "activation.cuh"

constexpr int AXES = 5;

struct Strided {
    float *values;
    size_t strides[AXES];
};

struct Sweep {
    Strided out, x, y;
    size_t shape[AXES];
};

enum Operation : unsigned { COPY, ADD, SUB, MUL, DIV, MAP = 16, SLOPE = 32 };
enum Unary : unsigned { AFFINE, LEAKY, CLAMP, ROUND, SQUARE, SQRT, EXP };

struct Constants {
    float a, b;
};

__device__ inline float evaluate(unsigned operation, Constants c, float x, float y) {
    switch (operation) {
        case ADD:
            return x + y;
        case SUB:
            return x - y;
        case MUL:
            return x * y;
        case DIV:
            return x / y;
        case MAP + AFFINE:
            return x * c.a + c.b;
        case MAP + LEAKY:
            return leaky(x, c.a);
        case MAP + CLAMP:
            return clamp(x, c.a, c.b);
        case MAP + ROUND:
            return rintf(x);
        case MAP + SQUARE:
            return x * x;
        case MAP + SQRT:
            return sqrtf(x);
        case MAP + EXP:
            return expf(x);
        case SLOPE + AFFINE:
            return y * c.a;
        case SLOPE + LEAKY:
            return x > 0 ? y : c.a * y;
        case SLOPE + CLAMP:
            return x >= c.a && x <= c.b ? y : 0;
        case SLOPE + ROUND:
            return y;
        case SLOPE + SQUARE:
            return 2 * x * y;
        case SLOPE + SQRT:
            return 0.5f * y / sqrtf(x);
        case SLOPE + EXP:
            return expf(x) * y;
        default:
            return x;
    }
}

// A block takes 1024 values. Each thread loads its four before it works on any.
extern "C" __global__ void __launch_bounds__(256) elementwise(Sweep s, size_t count, unsigned operation, Constants c) {
    size_t first = blockIdx.x * size_t{1024} + threadIdx.x, places[4];
    float xs[4], ys[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        size_t rest = min(first + 256 * i, count - 1), out = 0, x = 0, y = 0;
        if (s.shape[AXES - 2] == 1) {
            out = rest * s.out.strides[AXES - 1], x = rest * s.x.strides[AXES - 1], y = rest * s.y.strides[AXES - 1];
        } else {
#pragma unroll
            for (int axis = AXES - 1; axis >= 0; axis--) {
                if (s.shape[axis] == 1) break;
                size_t above = rest / s.shape[axis], index = rest - above * s.shape[axis];
                out += index * s.out.strides[axis], x += index * s.x.strides[axis], y += index * s.y.strides[axis];
                rest = above;
            }
        }
        places[i] = out, xs[i] = s.x.values[x], ys[i] = s.y.values[y];
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (first + 256 * i < count) s.out.values[places[i]] = evaluate(operation, c, xs[i], ys[i]);
}
