// The kernels that stream over the caller's memory, a block for each tile. Mirrors src/codec/cpu/cells.rs.
#include "codec/cells.cuh"

__device__ void merge(Survey &survey, const Survey &other) {
    survey.min = fmin(survey.min, other.min), survey.max = fmax(survey.max, other.max);
    survey.specials[0] = min(survey.specials[0], other.specials[0]);
    survey.specials[1] = max(survey.specials[1], other.specials[1]);
    survey.smallest = fmin(survey.smallest, other.smallest), survey.quantum = fmin(survey.quantum, other.quantum);
    survey.set_bits |= other.set_bits, survey.has_zero |= other.has_zero, survey.non_finite |= other.non_finite;
}

template <class T>
__device__ Survey survey_lane(const Tile &tile, const Cells &cells, double fill, bool thorough) {
    Survey found{INFINITY, -INFINITY, {~uint64_t(0), 0}, INFINITY, INFINITY, 0, 0, 0};
    T low = INFINITY, high = -INFINITY;
    const TileCells<T> source(cells, tile);
    auto fetch = [&](int z, int y, int) { return source.read(z, y); };
    for_each_row(tile, fetch, [&](int, int, int, T value) {
        if (!(fabs(value) < T(SMALLEST_FILL) && value != T(fill)) && is_special(value, fill)) {
            found.specials[0] = min(found.specials[0], bits_of(value));
            found.specials[1] = max(found.specials[1], bits_of(value));
            found.non_finite |= !isfinite(value) && value != fill;
            return;
        }
        low = fmin(low, value), high = fmax(high, value), found.has_zero |= value == 0;
        if (thorough && value != 0) {
            double size = fabs(double(value));
            uint64_t bits = bits_of(size);
            found.smallest = fmin(found.smallest, size), found.set_bits |= bits_of(value);
            found.quantum = fmin(found.quantum, bits << 12 ? size - with_bits<double>(bits & (bits - 1)) : size);
        }
    });
    found.min = low + 0.0, found.max = high + 0.0;
    return found;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    survey(const Tile *tiles, const __grid_constant__ Cells cells, double fill, unsigned thorough, Survey *surveys) {
    __shared__ Survey parts[THREADS];
    const Tile &tile = tiles[blockIdx.x];
    Survey own = cells.is_double ? survey_lane<double>(tile, cells, fill, thorough)
                                 : survey_lane<float>(tile, cells, fill, thorough);
    for (int half = THREADS / 2; half; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) parts[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half) merge(own, parts[threadIdx.x + half]);
    }
    if (threadIdx.x == 0) surveys[blockIdx.x] = own;
}

// Mirrors src/codec/texture.rs.
constexpr int GLANCES = 16;
struct Roughness {
    unsigned miss_bits, slope_bits, slopes[3];
};

template <class T>
__device__ Roughness glance(const Tile &tile, const Cells &cells, const Mapping &mapping) {
    const TileCells<T> source(cells, tile);
    const bool counted = lane_index() > 0 && lane_index() < tile.size[2];
    auto size = [&](float difference) { return counted ? clamp(fabsf(difference), 0.f, 1048576.f) : 0; };
    auto bits = [&](float difference) { return max(__float_as_uint(size(difference)) >> 23, 126u) - 126; };
    auto glanced = [](int n, int nth) { return min(n, 2) - 1 + (n - 1) * nth / GLANCES; };
    auto place = [&](int z, int y) {
        if (z < 0 || y < 0) return 0.f;
        const T value = source.read(z, y);
        return is_special(value, mapping.fill) || (mapping.logarithmic && value == 0) ? NAN
                                                                                      : mapping.place(value, true);
    };
    Roughness found{};
#pragma unroll 2
    for (int nth = 0; nth < GLANCES; nth++) {
        const int z = glanced(tile.size[0], nth), y = glanced(tile.size[1], (7 * nth + 3) % GLANCES);
        const float own = place(z, y), above = place(z, y - 1), behind = place(z - 1, y);
        const float mixed = (own - above) - (behind - place(z - 1, y - 1));
        const float slopes[3] = {z > 0 ? own - behind : 0, y > 0 ? own - above : 0,
                                 own - __shfl_up_sync(ALL_LANES, own, 1)};
        found.miss_bits += __reduce_add_sync(ALL_LANES, bits(mixed - __shfl_up_sync(ALL_LANES, mixed, 1)));
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            found.slope_bits += __reduce_add_sync(ALL_LANES, bits(slopes[axis]));
            found.slopes[axis] += __reduce_add_sync(ALL_LANES, unsigned(8 * sqrtf(size(slopes[axis]))));
        }
    }
    return found;
}

extern "C" __global__ void __launch_bounds__(LANES)
    roughness(const Tile *tiles, const __grid_constant__ Cells cells, const __grid_constant__ Mapping mapping, unsigned,
              Roughness *found) {
    const Tile &tile = tiles[blockIdx.x];
    const Roughness own = cells.is_double ? glance<double>(tile, cells, mapping) : glance<float>(tile, cells, mapping);
    if (lane_index() == 0) found[blockIdx.x] = own;
}

template <class T>
__device__ void load_tile(const Job &job, unsigned) {
    const Coding coding = job.tile.coding;
    float *values = job.values();
    if (job.work.room.encoding && coding.mode != CONSTANT) {
        const TileCells<T> source(job.pass.cells, job.tile);
        const bool inside = lane_index() < job.tile.size[2];
        auto fetch = [&](int z, int y, int) { return source.read(z, y); };
        for_each_row(job.tile, fetch, [&](int, int, int row, T value) {
            values[row * LANES + lane_index()] = inside ? job.pass.mapping.place(value, coding.mode == PREDICTOR) : 0;
        });
    } else if (coding.mode == CONSTANT || coding.mode == INTERPOLATION) {
        for (int cell = threadIdx.x; cell < job.work.room.rows * LANES; cell += THREADS) values[cell] = coding.level;
    }
}
TYPED_KERNEL(load, THREADS, load_tile)

template <class T>
__device__ void store_tile(const Job &job, unsigned) {
    const TileCells<T> target(job.pass.cells, job.tile);
    const TilePlaces places(job);
    auto fetch = [&](int, int, int row) { return places[row]; };
    for_each_row(job.tile, fetch, [&](int z, int y, int, Placed cell) {
        target.write(z, y, job.pass.mapping.value<T>(cell.place, cell.cell_class));
    });
}
TYPED_KERNEL(store, THREADS, store_tile)

// Copies a tile's values as they are: to where its packed bytes would be, or from its bytes in a stream.
template <class T>
__device__ void copy_tile(const Job &job, unsigned) {
    const TileCells<T> cells(job.pass.cells, job.tile);
    const int width = job.tile.size[2];
    if (job.work.room.encoding) {
        T *bytes = reinterpret_cast<T *>(job.work.records_of(job.slot));
        auto fetch = [&](int z, int y, int) { return cells.read(z, y); };
        for_each_row(job.tile, fetch, [&](int, int, int row, T value) {
            if (cells.has(row)) bytes[row * width + lane_index()] = value;
        });
        if (threadIdx.x == 0)
            job.work.packed[job.slot] = {uint64_t(bytes), 0, 0, 0, unsigned(job.tile.cells * sizeof(T)), 0, 0};
    } else {
        // Chunks start on four bytes at best, so a double comes in halves.
        const unsigned *halves = reinterpret_cast<const unsigned *>(job.tile.words);
        auto fetch = [&](int, int, int row) {
            const unsigned *own = halves + (row * width + lane_index()) * (sizeof(T) / 4);
            return cells.has(row) ? with_bits<T>(own[0] | uint64_t(own[sizeof(T) / 4 - 1]) << 32) : T(0);
        };
        for_each_row(job.tile, fetch, [&](int z, int y, int, T value) { cells.write(z, y, value); });
    }
}
TYPED_KERNEL(verbatim, THREADS, copy_tile)
