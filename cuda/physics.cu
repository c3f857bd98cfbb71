// A velocity's derivatives, and errors against an original. src/physics/ has their arguments and their CPU twins.
#include <math.h>

#include "codec/mapping.cuh"
#include "view.cuh"

constexpr int THREADS = 256, MAX_TAPS = 9;

// Merges the threads' totals in a fixed order, and leaves them in the block's place.
template <class Totals>
__device__ void store_block_totals(Totals own, Totals *totals) {
    __shared__ Totals shared[THREADS];
    for (int half = THREADS / 2; half; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) shared[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half) own.merge(shared[threadIdx.x + half]);
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = own;
}

// Settles ordinary values in their own type, which spares a conversion on every load.
template <class T>
__device__ bool is_masked(T value, double fill) {
    return fabs(value) < T(SMALLEST_FILL / 2) ? value == T(fill) : is_special(value, fill);
}

struct Differences {
    int64_t cells, taps, periodic;
    double weights[MAX_TAPS][MAX_TAPS];
};

template <class T>
struct Gradient {
    View<T> velocity, output;
    int64_t shape[3], components, axes[3];
    Differences differences[3];
    int64_t first_output, outputs;
    double viscosity, fill;
};

struct FlowTotals {
    double sums[4];

    __device__ void merge(const FlowTotals &other) {
        for (int k = 0; k < 4; k++) sums[k] += other.sums[k];
    }
};

template <class T>
__device__ void gradient(const Gradient<T> &pass, FlowTotals *block_totals) {
    __shared__ T weights[3][MAX_TAPS][MAX_TAPS];
    if (const int i = threadIdx.x, along = i / (MAX_TAPS * MAX_TAPS); along < 3)
        weights[along][i / MAX_TAPS % MAX_TAPS][i % MAX_TAPS] =
            pass.differences[along].weights[i / MAX_TAPS % MAX_TAPS][i % MAX_TAPS];
    __syncthreads();

    const auto load = [&](int c, int64_t offset) {
        const T value = c < pass.components ? __ldg(pass.velocity.components[c] + offset) : 0;
        return c < pass.components && is_masked(value, pass.fill) ? T(NAN) : value;
    };
    FlowTotals totals{};
    for_each_cell(pass.shape, [&](Cell cell) {
        const int64_t offset = pass.velocity.offset(cell);
        const T own[3] = {load(0, offset), load(1, offset), load(2, offset)};
        T g[3][3] = {};
#pragma unroll
        for (int along = 0; along < 3; along++) {
            const int axis = pass.axes[along], taps = pass.differences[along].taps;
            const int64_t index = axis == 0 ? cell.x : axis == 1 ? cell.y : cell.z, n = pass.differences[along].cells;
            const int64_t start = index - taps / 2;
            int64_t next = pass.differences[along].periodic ? start : max(min(start, n - taps), int64_t(0));
            const int place = index - next;
            while (next < 0) next += n;
            for (int tap = 0; tap < taps; tap++, next = next + 1 == n ? 0 : next + 1) {
                if (tap == place) continue;
                const int64_t at = offset + (next - index) * pass.velocity.strides[axis];
                for (int c = 0; c < 3; c++)
                    g[c][along] = fma(load(c, at) - own[c], weights[along][place][tap], g[c][along]);
            }
        }

        T results[6], spin = 0, shear = 0, stretch = 0, masked = 0;
        for (int a = 0; a < 3; a++) {
            const int b = (a + 1) % 3, c = (a + 2) % 3;
            const T strain = g[c][b] + g[b][c], curl = results[1 + a] = g[c][b] - g[b][c];
            spin = fma(curl, curl, spin), shear = fma(strain, strain, shear), stretch = fma(g[a][a], g[a][a], stretch);
            // Zero, or NaN if any derivative is not finite.
            masked = fma(strain, T(0), fma(g[a][a], T(0), masked));
        }
        results[0] = g[0][0] + g[1][1] + g[2][2];
        results[4] = spin * T(0.5);
        results[5] = fma(stretch, T(2), shear) * T(pass.viscosity);
#pragma unroll
        for (int k = 0; k < 6; k++) {
            results[k] += masked;
            if (const int c = k - pass.first_output; c >= 0 && c < pass.outputs) pass.output.at(c, cell) = results[k];
        }
        if (!isnan(results[0])) totals.merge({1, double(results[0]) * results[0], results[4], results[5]});
    });
    store_block_totals(totals, block_totals);
}

template <class T>
struct Pair {
    View<T> original, other;
    int64_t shape[3];
    double fill;
};

struct ErrorTotals {
    uint64_t masked, mismatched;
    double min, max, worst, sum, squares;

    __device__ void merge(const ErrorTotals &other) {
        masked += other.masked, mismatched += other.mismatched;
        min = fmin(min, other.min), max = fmax(max, other.max), worst = fmax(worst, other.worst);
        sum += other.sum, squares += other.squares;
    }
};

template <class T>
__device__ void errors(const Pair<T> &pair, ErrorTotals *block_totals) {
    ErrorTotals totals{0, 0, INFINITY, -INFINITY};
    for_each_cell(pair.shape, [&](Cell cell) {
        const T original = pair.original.at(0, cell), other = pair.other.at(0, cell);
        const int masks = is_masked(original, pair.fill) + is_masked(other, pair.fill);
        const double error = double(other) - original;
        if (masks == 0)
            totals.merge({0, 0, original, original, fabs(error), error, error * error});
        else if (masks == 2 && (float(original) == float(other) || (isnan(original) && isnan(other))))
            totals.masked++;
        else
            totals.mismatched++;
    });
    store_block_totals(totals, block_totals);
}

#define PHYSICS_KERNELS(T, SUFFIX)                                                                               \
    extern "C" __global__ void gradient_##SUFFIX(const __grid_constant__ Gradient<T> pass, FlowTotals *totals) { \
        gradient(pass, totals);                                                                                  \
    }                                                                                                            \
    extern "C" __global__ void errors_##SUFFIX(const __grid_constant__ Pair<T> pair, ErrorTotals *totals) {      \
        errors(pair, totals);                                                                                    \
    }
PHYSICS_KERNELS(float, f32)
PHYSICS_KERNELS(double, f64)
