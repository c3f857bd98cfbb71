// The first-order flux balance of a time level, and its adjoint: `Balance` in src/solver/euler/kernels/godunov.rs.
#include "euler_flux.cuh"

enum class Boundary : uint32_t { ZeroGradient, Periodic, Reflecting };

template <class T>
struct Balance {
    View<T> state, other, weights, output;
    int64_t shape[3];
    double inverse_spacing[3], inverse_step, gamma;
    Boundary boundaries[3][2];
};

// A value, and its derivative with respect to each component of one cell's state.
template <class T>
struct Dual {
    T value, slopes[5];

    Dual() = default;
    __device__ explicit Dual(double constant) : value(constant), slopes{} {}
    template <class Slope>
    __device__ Dual(T value, Slope slope) : value(value) {
        for (int k = 0; k < 5; k++) slopes[k] = slope(k);
    }

    friend __device__ Dual operator+(Dual a, Dual b) {
        return {a.value + b.value, [&](int k) { return a.slopes[k] + b.slopes[k]; }};
    }
    friend __device__ Dual operator-(Dual a, Dual b) {
        return {a.value - b.value, [&](int k) { return a.slopes[k] - b.slopes[k]; }};
    }
    friend __device__ Dual operator*(Dual a, Dual b) {
        return {a.value * b.value, [&](int k) { return fma(a.slopes[k], b.value, a.value * b.slopes[k]); }};
    }
    friend __device__ Dual fma(Dual a, Dual b, Dual c) {
        return {fma(a.value, b.value, c.value),
                [&](int k) { return fma(a.slopes[k], b.value, fma(a.value, b.slopes[k], c.slopes[k])); }};
    }
    friend __device__ Dual recip(Dual a) {
        const T inverse = recip(a.value);
        return {inverse, [&](int k) { return a.slopes[k] * -(inverse * inverse); }};
    }
    friend __device__ Dual sqrt(Dual a) {
        const T root = sqrt(a.value), rate = recip(root + root);
        return {root, [&](int k) { return a.slopes[k] * rate; }};
    }
    friend __device__ bool operator<(Dual a, Dual b) { return a.value < b.value; }
};

// A view whose addresses are null stands for zeros.
template <class T>
__device__ State<T> load(const View<T> &view, Cell cell) {
    State<T> q{};
    if (view.components[0])
        for (int c = 0; c < 5; c++) q[c] = view.at(c, cell);
    return q;
}

// The cell beyond a face. For a ghost, that is the cell itself.
template <class T>
struct Neighbour {
    Cell cell;
    bool ghost, mirrored;

    __device__ Neighbour(const Balance<T> &pass, Cell own, int axis, int side) : cell(own) {
        const int64_t step = 2 * side - 1, next = own[axis] + step, n = pass.shape[axis];
        const bool outside = next < 0 || next >= n;
        ghost = outside && pass.boundaries[axis][side] != Boundary::Periodic;
        mirrored = ghost && pass.boundaries[axis][side] == Boundary::Reflecting;
        if (!ghost) cell[axis] = outside ? next - step * n : next;
    }

    // Component `k` of the face, from the value that `cell` holds.
    __device__ T seen(int k, T value) const { return k == 1 && mirrored ? -value : value; }
};

template <class T>
__device__ State<T> time_derivative(const Balance<T> &pass, Cell cell, const State<T> &own) {
    State<T> rate = load(pass.other, cell);
    for (int c = 0; c < 5; c++) rate[c] = (rate[c] - own[c]) * T(pass.inverse_step);
    return rate;
}

template <class T>
__device__ void residual(const Balance<T> &pass) {
    for_each_cell(pass.shape, [&](Cell cell) {
        const State<T> own = load(pass.state, cell);
        State<T> sum = time_derivative(pass, cell, own);
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            const Neighbour<T> lower(pass, cell, axis, 0), upper(pass, cell, axis, 1);
            State<T> before, middle, after;
            for (int k = 0; k < 5; k++) {
                const int c = rotation(axis, k);
                before[k] = lower.seen(k, pass.state.at(c, lower.cell));
                middle[k] = own[c];
                after[k] = upper.seen(k, pass.state.at(c, upper.cell));
            }
            const State<T> below = hllc(before, middle, pass.gamma), above = hllc(middle, after, pass.gamma);
            for (int k = 0; k < 5; k++) {
                const int c = rotation(axis, k);
                sum[c] = fma(above[k] - below[k], T(pass.inverse_spacing[axis]), sum[c]);
            }
        }
        for (int c = 0; c < 5; c++) pass.output.at(c, cell) = sum[c];
    });
}

// Adds what one face's flux gives to the gradient. `sum` is in the face's order of components.
template <class T>
__device__ void add_face_adjoint(const Balance<T> &pass, Cell cell, int axis, int side, State<T> &sum) {
    const Neighbour<T> beyond(pass, cell, axis, side);
    State<Dual<T>> left, right;
    for (int k = 0; k < 5; k++) {
        const int c = rotation(axis, k);
        const T follows = beyond.seen(k, beyond.ghost);
        const Dual<T> own(pass.state.at(c, cell), [&](int i) { return T(i == k); });
        const Dual<T> other(beyond.seen(k, pass.state.at(c, beyond.cell)), [&](int i) { return i == k ? follows : 0; });
        left[k] = side ? own : other, right[k] = side ? other : own;
    }
    const State<Dual<T>> flux = hllc(left, right, pass.gamma);
    for (int k = 0; k < 5; k++) {
        // What leaves this cell enters its neighbour, unless that is a ghost.
        const int c = rotation(axis, k);
        const T net = pass.weights.at(c, cell) - (beyond.ghost ? 0 : pass.weights.at(c, beyond.cell));
        const T weight = net * T((2 * side - 1) * pass.inverse_spacing[axis]);
        for (int i = 0; i < 5; i++) sum[i] = fma(flux[k].slopes[i], weight, sum[i]);
    }
}

template <class T>
__device__ void adjoint(const Balance<T> &pass) {
    for_each_cell(pass.shape, [&](Cell cell) {
        State<T> sum = time_derivative(pass, cell, load(pass.weights, cell));
#pragma unroll 1
        for (int face = 0; face < 6 && pass.weights.components[0]; face++) {
            add_face_adjoint(pass, cell, face / 2, face % 2, sum);
            // Turning the momenta after each axis keeps `sum` in registers, and ends in the cell's order.
            if (face % 2) sum = {sum[0], sum[2], sum[3], sum[1], sum[4]};
        }
        for (int c = 0; c < 5; c++) pass.output.at(c, cell) = sum[c];
    });
}

KERNELS(residual, Balance)
KERNELS(adjoint, Balance)
