// Codes a tile's coefficients, and the moves that mend its misses. Mirrors src/codec/cpu/coefficients.rs.
// A block takes a tile: all its warps stream over the planes, and the first runs the coder.
#include "codec/cells.cuh"
#include "codec/coder.cuh"

constexpr int BANDS = 8, COEFFICIENT_WARPS = 4;
constexpr float ROUNDING = 0.45f, WORTH_A_ROW = 0.7f, BIN_MIDDLE = 0.08f, CROWDED = 0.25f, SHRINKING = 0.24f,
                PULL = 0.25f;

struct Gains {
    float gains[BANDS * BANDS * BANDS];
    uint8_t bands[3][LANES];
};

// The rows of each plane that hold a coefficient, and the sizes in the two planes before, with an empty row at each
// end.
__shared__ int extents[LANES];
__shared__ float history[2][LANES + 2][LANES];

template <class Coder>
__device__ void code_rows(const Job &job, Coder &coder, float step, bool guessed) {
    const int nz = job.work.room.cube[0], ny = job.work.room.cube[1], nx = job.work.room.cube[2], x = lane_index();
    float *values = job.values() + x;
    const float *guesses = job.extra(1) + x;

    const float first = Coder::ENCODING ? fabsf(values[0]) : 0;
    auto of_lane = [&](int lane) { return __shfl_sync(ALL_LANES, first, lane); };
    const unsigned size = level_of(0.25f * (of_lane(1) + of_lane(2)) + 0.25f * (of_lane(3) + of_lane(4)));
    const unsigned own_length = 32 - __clz(__ballot_sync(ALL_LANES, first >= 1));
    const unsigned head = coder.numbers(x < 2 ? context_at(EXTENT, 1, 2) : IDLE, x == 0 ? size / 2 : own_length);
    const float top = 2 * min(__shfl_sync(ALL_LANES, head, 0), LEVELS) + 8,
                length = max(__shfl_sync(ALL_LANES, head, 1), 1u);
    const float falling = x == 0 ? top + 8 : fmaf(fminf(28 - top, -8), sqrtf(x / length), top);

    for (int row = 0; row < 2 * (LANES + 2); row++) (&history[0][0])[row][x] = 0;
    for (int z = 0; z < nz; z++) {
        const int extent = extents[z];
        float(*now)[LANES] = history[z % 2], (*last)[LANES] = history[1 - z % 2];
        auto fetch = [&](int y) {
            int cell = (z * ny + y) * LANES;
            return float2{Coder::ENCODING && y < extent ? values[cell] : 0, guessed && y < extent ? guesses[cell] : 0};
        };
        float above = 0, older = 0;
        float2 next = fetch(0), after = fetch(1);
        for (int y = 0; y < extent; y++) {
            const auto [exact, guess] = next;
            next = after, after = fetch(y + 2);
            const float direct = above + last[y + 1][x], diagonal = last[y][x] + last[y + 2][x],
                        shared = fmaf(direct, 1.5f, diagonal);
            const float beside =
                __shfl_sync(ALL_LANES, shared, max(x - 1, 0)) + __shfl_sync(ALL_LANES, shared, min(x + 1, nx - 1));
            const float norm = 1 / fmaxf(6 * (y > 0) + 2 * (y > 1) + 2 * (z > 1) + (z == 0 ? 0 : y > 0 ? 13 : 9.5f), 1);
            const float scale = norm * fmaf(direct, 3, fmaf(older + now[y + 1][x], 2, fmaf(diagonal, 1.5f, beside)));
            const bool is_first = y == 0 && z == 0;
            const unsigned level = is_first ? unsigned(clamp(falling, 0.f, LEVELS - 1.f)) : level_of(scale);
            const unsigned code = coder.numbers(x < nx ? context_at_level(COEFFICIENT, level) : IDLE,
                                                zigzag(truncate(exact + copysignf(ROUNDING, exact))));
            const float steps = unzigzag(code), crowding = is_first ? 0 : CROWDED / (CROWDED + clamp(scale, 0.f, 1e6f));
            values[(z * ny + y) * LANES] =
                (code ? step * copysignf(fabsf(steps) + fmaf(crowding, -SHRINKING, BIN_MIDDLE), steps) : 0) + guess;
            older = above, above = fabsf(steps);
            if (is_first) above = __shfl_sync(ALL_LANES, above, max(x, 1));
            now[y + 1][x] = above;
        }
        for (int y = extent; z > 1 && y < extents[z - 2]; y++) now[y + 1][x] = 0;
    }
}

template <class Coder>
__device__ void code_coefficients(const Job &job, float step, const Gains *gains) {
    const int nz = job.work.room.cube[0], ny = job.work.room.cube[1], x = lane_index();
    float *__restrict__ values = job.values() + x, *__restrict__ guesses = job.extra(1) + x;
    const float inverse = 1 / step;
    // From here the second extra plane holds the guess as it is believed, and the values what it leaves, in steps.
    for (int z = warp_index(); z < nz && (Coder::ENCODING || gains); z += COEFFICIENT_WARPS) {
        const float *in_plane =
            gains ? gains->gains + gains->bands[0][z] * BANDS * BANDS + gains->bands[2][x] : nullptr;
        int extent = 0;
#pragma unroll 8
        for (int y = 0; y < ny; y++) {
            const int cell = (z * ny + y) * LANES;
            const float guess = gains ? guesses[cell] *= in_plane[gains->bands[1][y] * BANDS] : 0;
            if (Coder::ENCODING && fabsf(values[cell] = (values[cell] - guess) * inverse) >= WORTH_A_ROW)
                extent = y + 1;
        }
        extent = __reduce_max_sync(ALL_LANES, extent);
        if (x == 0) extents[z] = extent;
    }
    __syncthreads();
    if (warp_index() == 0) {
        Coder coder(job);
        int own = Coder::ENCODING && x < nz ? extents[x] : 0, before = __shfl_up_sync(ALL_LANES, own, 1);
        unsigned change =
            coder.numbers(x < nz ? context_at(EXTENT, 0, x == 0 ? 3 : 0) : IDLE, zigzag((x > 0 ? before : 0) - own));
        extents[x] = min(prefix_sum(-unzigzag(change)), unsigned(ny));
        __syncwarp();
        code_rows(job, coder, step, gains);
    }
    __syncthreads();
    for (int z = warp_index(); z < nz; z += COEFFICIENT_WARPS) {
#pragma unroll 4
        for (int row = z * ny + extents[z]; row < (z + 1) * ny; row++)
            values[row * LANES] = gains ? guesses[row * LANES] : 0;
    }
}

extern "C" __global__ void __launch_bounds__(COEFFICIENT_WARPS *LANES)
    coefficients(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const Gains *gains, float step) {
    const Job job(work, pass);
    if (job.tile.coding.mode != TRANSFORM) return;
    work.room.encoding ? code_coefficients<Writer>(job, step, gains) : code_coefficients<Reader>(job, step, gains);
}

// The lanes of each row that miss, and how many cells miss before the row.
__shared__ unsigned missed[MAX_ROWS];
__shared__ uint16_t missed_before[MAX_ROWS];

// The nth cell that misses, and its move.
template <class T>
__device__ uint2 find_fix(const Job &job, unsigned nth, float step) {
    const int rows = job.tile.rows(), height = job.tile.size[1];
    int row = 0;
    for (int half = MAX_ROWS / 2; half; half /= 2)
        row += row + half < rows && missed_before[row + half] <= nth ? half : 0;
    unsigned lanes = missed[row];
    for (unsigned skipped = missed_before[row]; skipped < nth; skipped++) lanes &= lanes - 1;
    const int x = __ffs(lanes) - 1;
    const T original = TileCells<T>(job.pass.cells, job.tile, x).read(row / height, row % height);
    const float miss = job.pass.mapping.place(original, false) - job.values()[row * LANES + x];
    const float unit = 2 * job.pass.mapping.reach * step;
    const unsigned extra = truncate(fminf(fabsf(miss) / unit + (PULL - 0.5f / step), 1e8f));
    return {unsigned(row * job.tile.size[2] + x), 2 * extra + (miss < 0)};
}

template <class T, class Coder>
__device__ void code_fixes(const Job &job, float step) {
    const unsigned lane = lane_index(), rows = job.tile.rows(), width = job.tile.size[2], cells = rows * width;
    unsigned count = 0, next = 0;
    for (unsigned first = 0; Coder::ENCODING && first < rows; first += LANES) {
        unsigned own = first + lane < rows ? __popc(missed[first + lane]) : 0, sum = count + prefix_sum(own);
        missed_before[first + lane] = sum - own, count = __shfl_sync(ALL_LANES, sum, LANES - 1);
    }
    __syncwarp();
    Coder coder(job);
    count = min(code_number(coder, context_at(FIX_COUNT, 0, 6), count), cells);
    const float mean = float(cells) / float(count + 1);
    float recent = mean;
    for (unsigned first = 0; first < count; first += LANES) {
        const bool live = first + lane < count;
        const uint2 fix = Coder::ENCODING && live ? find_fix<T>(job, first + lane, step) : uint2{};
        const unsigned after_last = __shfl_up_sync(ALL_LANES, fix.x, 1) + 1;
        unsigned gap = coder.numbers(live ? context_at_level(FIX_GAP, level_of(0.25f * (mean + recent))) : IDLE,
                                     fix.x - (lane ? after_last : next));
        unsigned move = coder.numbers(live ? context_at(FIX_MOVE, 0, 1) : IDLE, fix.y);
        const unsigned end = next + prefix_sum(live ? min(gap, cells) + 1 : 0), cell = end - 1, start = next;
        const float size = 2 * job.pass.mapping.reach * step * (float(move >> 1) + (1 - PULL));
        if (live && cell < cells) job.values()[cell / width * LANES + cell % width] += move & 1 ? -size : size;
        next = __shfl_sync(ALL_LANES, end, LANES - 1), recent = float(next - start) / LANES;
    }
}

template <class T>
__device__ void fix_tile(const Job &job, unsigned step_bits) {
    if (job.tile.coding.mode != TRANSFORM) return;
    if (job.work.room.encoding) {
        const Mapping &mapping = job.pass.mapping;
        const TileCells<T> source(job.pass.cells, job.tile);
        const TilePlaces places(job);
        const bool inside = lane_index() < job.tile.size[2];
        auto fetch = [&](int z, int y, int row) { return Compared<T>{source.read(z, y), places[row]}; };
        for_each_row(job.tile, fetch, [&](int, int, int row, Compared<T> cell) {
            bool misses = fabsf(mapping.place(cell.original, false) - cell.placed.place) > mapping.reach;
            unsigned lanes = __ballot_sync(ALL_LANES, inside && misses && cell.placed.cell_class < ZERO);
            if (lane_index() == 0) missed[row] = lanes;
        });
        __syncthreads();
    }
    const float step = __uint_as_float(step_bits);
    if (warp_index() == 0) job.work.room.encoding ? code_fixes<T, Writer>(job, step) : code_fixes<T, Reader>(job, step);
}
TYPED_KERNEL(fix, THREADS, fix_tile)
