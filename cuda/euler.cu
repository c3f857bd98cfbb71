// The Euler solver's kernels. src/solver/euler/kernels/ has their arguments and their CPU twins.
#include <math.h>

#include "euler_flux.cuh"

// A block marches a tile of cells along x. It has a warp for each row, and three more for the cells around the tile.
constexpr int TILE_Y = 8, TILE_Z = 32, THREADS = (TILE_Y + 3) * 32;
constexpr double FLOOR = 1.0 / 16;

struct Block {
    int64_t start[3], shape[3];
};

struct Numbering {
    uint64_t first, strides[2];

    __device__ uint64_t of(Cell cell) const { return first + cell.x * strides[0] + cell.y * strides[1] + cell.z; }
};

struct Survey {
    unsigned long long rate, unphysical;
};

template <class T>
struct Stage {
    View<T> base, input, output;
    double weight, courant[3], inverse_spacing[3], gamma;
    uint64_t guarded;
    Numbering numbering;
};

enum class Conversion : uint64_t { None, ToConserved, ToPrimitive };

template <class T>
struct Pointwise {
    View<T> input, output;
    int64_t shape[3];
    double inverse_spacing[3], gamma;
    Conversion conversion;
    Numbering numbering;
};

// What one thread finds in the states that it writes.
template <class T>
struct Surveyor {
    Survey *survey;
    T peak = 0;

    template <class Pass>
    __device__ void note(const State<T> &q, const Pass &pass, Cell cell) {
        const Gas<T> gas(q, pass.gamma);
        const T sound = gas.sound(pass.gamma);
        T rate = 0;
        for (int axis = 0; axis < 3; axis++)
            rate = larger(rate, (fabs(gas.velocity[axis]) + sound) * T(pass.inverse_spacing[axis]));
        if (smaller(q[0], gas.pressure) > 0 && q[0] < INFINITY && rate < INFINITY)
            peak = fmax(peak, rate);
        else
            atomicMax(&survey->unphysical, ~pass.numbering.of(cell));
    }

    // Every lane of the warp calls this.
    __device__ void report() {
        for (int distance = 16; distance; distance /= 2) peak = fmax(peak, __shfl_xor_sync(ALL_LANES, peak, distance));
        if (lane_index() == 0 && peak > 0) atomicMax(&survey->rate, __double_as_longlong(peak));
    }
};

// The first-order Rusanov flux, if `flux` could empty the cell on either side.
template <class T>
__device__ State<T> keep_positive(State<T> flux, State<T> ql, State<T> qr, double gamma, double courant) {
    const Gas<T> l(ql, gamma), r(qr, gamma);
    const State<T> fl = l.flux(ql), fr = r.flux(qr);
    State<T> tl, tr;
    for (int c = 0; c < 5; c++) {
        tl[c] = fma(fl[c] - flux[c], T(6 * courant), ql[c]);
        tr[c] = fma(flux[c] - fr[c], T(6 * courant), qr[c]);
    }
    if (ql[0] * T(FLOOR) < tl[0] && qr[0] * T(FLOOR) < tr[0] && l.pressure * T(FLOOR) < Gas<T>(tl, gamma).pressure &&
        r.pressure * T(FLOOR) < Gas<T>(tr, gamma).pressure)
        return flux;
    const T speed = larger(fabs(l.velocity[0]) + l.sound(gamma), fabs(r.velocity[0]) + r.sound(gamma));
    for (int c = 0; c < 5; c++) flux[c] = fma(speed, ql[c] - qr[c], fl[c] + fr[c]) * T(0.5);
    return flux;
}

// A cell's two faces along one axis. States and fluxes are in the faces' order of components.
template <class T, int AXIS>
struct Faces {
    const Stage<T> &stage;
    int64_t offset;

    __device__ int64_t stride() const { return AXIS == 2 ? 1 : stage.input.strides[AXIS]; }
    __device__ const T *cell(int k) const { return stage.input.components[rotation(AXIS, k)] + offset; }

    __device__ __forceinline__ void reconstruct(State<T> &low, State<T> &high) const {
#pragma unroll
        for (int k = 0; k < 5; k++) {
            const auto at = [&](int cells) { return __ldg(cell(k) + cells * stride()); };
            weno5(at(-2), at(-1), at(0), at(1), at(2), low[k], high[k]);
        }
    }

    __device__ __forceinline__ State<T> lower_flux(const State<T> &left, const State<T> &right) const {
        const State<T> flux = hllc(left, right, stage.gamma);
        if (!stage.guarded) return flux;
        State<T> ql, qr;
        for (int k = 0; k < 5; k++) ql[k] = cell(k)[-stride()], qr[k] = *cell(k);
        return keep_positive(flux, ql, qr, stage.gamma, stage.courant[AXIS]);
    }

    __device__ void accumulate(const State<T> &below, const State<T> &above, State<T> &change) const {
        for (int k = 0; k < 5; k++) {
            T &sum = change[rotation(AXIS, k)];
            sum = fma(below[k] - above[k], T(stage.courant[AXIS]), sum);
        }
    }
};

// Each face's flux is computed once: along x it stays in registers, and along y and z it passes through shared memory.
template <class T>
__device__ void stage(const Stage<T> &s, const Block &block, int64_t march, Survey *survey) {
    // Index i holds the face below cell i. States of five values have an odd stride, so banks do not conflict.
    __shared__ State<T> left_y[TILE_Y + 1][TILE_Z], flux_y[TILE_Y + 1][TILE_Z];
    __shared__ State<T> left_z[TILE_Y][TILE_Z + 1], flux_z[TILE_Y][TILE_Z + 1];

    const int warp = threadIdx.x / 32, lane = lane_index();
    int j = warp <= TILE_Y ? warp : -1, k = lane;
    if (warp == TILE_Y + 2) j = lane < 2 * TILE_Y ? lane % TILE_Y : -1, k = lane < TILE_Y ? TILE_Z : -1;

    const unsigned tiles_y = (block.shape[1] + TILE_Y - 1) / TILE_Y, tiles_z = (block.shape[2] + TILE_Z - 1) / TILE_Z;
    const int64_t first_x = blockIdx.x / (tiles_y * tiles_z) * march;
    const int64_t y = int64_t(blockIdx.x / tiles_z % tiles_y) * TILE_Y + j;
    const int64_t z = int64_t(blockIdx.x % tiles_z) * TILE_Z + k;
    const bool in_row = j >= 0 && j < TILE_Y && y < block.shape[1],
               in_column = k >= 0 && k < TILE_Z && z < block.shape[2];
    const bool on_y = in_column && y <= block.shape[1], on_z = in_row && z <= block.shape[2],
               owns = in_row && in_column;

    Cell cell{block.start[0] + first_x, block.start[1] + y, block.start[2] + z};
    const int64_t plane = s.input.strides[0];
    int64_t offset = s.input.offset(cell);
    Surveyor<T> surveyor{survey};
    State<T> high_x{}, flux_x{};

    // Two passes before the first cell prime the state and the flux that the march carries.
    const int planes = min(march, block.shape[0] - first_x);
    offset -= 2 * plane, cell.x -= 2;
#pragma unroll 1
    for (int pass = -2; pass < planes; pass++, offset += plane, cell.x++) {
        State<T> change{}, low_y, low_z, high;
        if (owns) {
            const Faces<T, 0> next{s, offset + plane};
            State<T> low;
            next.reconstruct(low, high);
            if (pass > -2) {
                const State<T> flux = next.lower_flux(high_x, low);
                next.accumulate(flux_x, flux, change);
                flux_x = flux;
            }
            high_x = high;
        }
        if (pass < 0) continue;

        const Faces<T, 1> along_y{s, offset};
        const Faces<T, 2> along_z{s, offset};
        if (on_y) {
            along_y.reconstruct(low_y, high);
            if (j < TILE_Y) left_y[j + 1][k] = high;
        }
        if (on_z) {
            along_z.reconstruct(low_z, high);
            if (k < TILE_Z) left_z[j][k + 1] = high;
        }
        __syncthreads();
        if (on_y && j >= 0) flux_y[j][k] = along_y.lower_flux(left_y[j][k], low_y);
        if (on_z && k >= 0) flux_z[j][k] = along_z.lower_flux(left_z[j][k], low_z);
        __syncthreads();
        if (owns) {
            along_y.accumulate(flux_y[j][k], flux_y[j + 1][k], change);
            along_z.accumulate(flux_z[j][k], flux_z[j][k + 1], change);
            State<T> q;
            for (int c = 0; c < 5; c++) {
                const T base = __ldg(s.base.components[c] + offset), input = __ldg(s.input.components[c] + offset);
                s.output.components[c][offset] = q[c] = fma(input - base + change[c], T(s.weight), base);
            }
            surveyor.note(q, s, cell);
        }
    }
    surveyor.report();
}

template <class T>
__device__ void pointwise(const Pointwise<T> &pass, Survey *survey) {
    Surveyor<T> surveyor{survey};
    for_each_cell(pass.shape, [&](Cell cell) {
        State<T> q;
        for (int c = 0; c < 5; c++) q[c] = pass.input.at(c, cell);
        if (pass.conversion == Conversion::ToPrimitive) {
            const Gas<T> gas(q, pass.gamma);
            q = {q[0], gas.velocity[0], gas.velocity[1], gas.velocity[2], gas.pressure};
        } else {
            if (pass.conversion == Conversion::ToConserved) {
                const T momentum[3] = {q[0] * q[1], q[0] * q[2], q[0] * q[3]};
                const T energy = fma(dot(momentum, &q[1]), T(0.5), q[4] * T(1 / (pass.gamma - 1)));
                q = {q[0], momentum[0], momentum[1], momentum[2], energy};
            }
            surveyor.note(q, pass, cell);
        }
        if (pass.conversion != Conversion::None)
            for (int c = 0; c < 5; c++) pass.output.at(c, cell) = q[c];
    });
    surveyor.report();
}

#define EULER_KERNELS(T, SUFFIX, BLOCKS_PER_SM)                                                                \
    extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)                                       \
        stage_##SUFFIX(const __grid_constant__ Stage<T> s, const Block block, int64_t march, Survey *survey) { \
        stage(s, block, march, survey);                                                                        \
    }                                                                                                          \
    extern "C" __global__ void pointwise_##SUFFIX(const __grid_constant__ Pointwise<T> pass, Survey *survey) { \
        pointwise(pass, survey);                                                                               \
    }
EULER_KERNELS(float, f32, 2)
EULER_KERNELS(double, f64, 1)
