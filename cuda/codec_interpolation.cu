// One stage of interpolation, a block for each tile. Mirrors src/codec/cpu/interpolation.rs.
#include "codec/coder.cuh"

constexpr int MAX_TAPS = 56, INPUTS = 2 + MAX_TAPS, CLUES = 7, SAMPLE_COLUMNS = INPUTS + CLUES + 2, HALF = LANES / 2;
// Where each ring of nearby misses ends. The taps of the first two also give the spread.
constexpr int INNER_RING = 2, MIDDLE_RING = 10, OUTER_RING = 26;

struct Stage {
    int level, parity[3], first, pitch[2], sizes, halo[3], known, taps, cubic;
    float step;
    int offsets[MAX_TAPS];
    float weights[INPUTS], clues[CLUES];
};

__device__ const float POLYNOMIALS[2][3][4] = {
    {{0, 1}, {}, {0, 0.375f, 0.75f, -0.125f}},
    {{-0.5f, 1.5f}, {-0.125f, 0.75f, 0.375f}, {-0.0625f, 0.5625f, 0.5625f, -0.0625f}}};

// One lane's cell of a lattice.
struct Cell {
    int z, y, x;
    // Its place in the tile's planes, or the nearest one there.
    int place;
    // Whether the tile holds it, and whether it lies within the block.
    bool held, real;
    float *value;
};

// The part of a lattice that a tile holds.
struct Part {
    const Job &job;
    const Stage &stage;
    int start[3], count[3], real_end[3], extents[3], lines, reciprocal;

    __device__ Part(const Job &job, const Stage &stage) : job(job), stage(stage) {
        const Tile &tile = job.tile;
        auto index = [&](int cell, int parity) {
            return (((cell + (1 << stage.level) - 1) >> stage.level) + 1 - parity) / 2;
        };
#pragma unroll
        for (int a = 0; a < 3; a++) {
            int end = tile.offset[a] + tile.size[a];
            extents[a] = index(tile.block_size[a], 0), start[a] = index(tile.offset[a], stage.parity[a]),
            real_end[a] = index(end, stage.parity[a]);
            count[a] = max((end == tile.block_size[a] ? extents[a] : real_end[a]) - start[a], 0);
        }
        lines = count[2] ? count[0] * count[1] : 0, reciprocal = (1 << 20) / max(count[1], 1) + 1;
    }

    __device__ int rows() const { return (lines + 1) / 2; }

    __device__ int position(int axis, int cell) const {
        return min(((2 * cell + stage.parity[axis]) << stage.level) - job.tile.offset[axis], job.tile.size[axis] - 1);
    }

    // A row of the coder holds two rows of the lattice.
    __device__ Cell cell(int row, int lane) const {
        const int index = 2 * row + lane / HALF, line = min(index, lines - 1);
        // The numbers are small, so a product stands in for a slow division.
        const int plane = line * reciprocal >> 20, z = start[0] + plane, y = start[1] + line - plane * count[1],
                  x = start[2] + min(lane % HALF, count[2] - 1);
        const bool held = index < lines && lane % HALF < count[2];
        const int place = (position(0, z) * job.tile.size[1] + position(1, y)) * LANES + position(2, x);
        float *lattice = job.work.lattices + size_t(job.tile.block) * job.work.room.lattices + stage.first;
        return {z,
                y,
                x,
                place,
                held,
                held && z < real_end[0] && y < real_end[1] && x < real_end[2],
                lattice + z * stage.pitch[0] + y * stage.pitch[1] + x};
    }

    // Writes a cell to the lattice, and to the halo if it is at an edge.
    __device__ void publish(const Cell &cell, float value, float size) const {
        if (!cell.held) return;
        auto is_inner = [&](int axis, int i) { return unsigned(i - 1) < unsigned(max(extents[axis] - 2, 0)); };
        if (is_inner(0, cell.z) && is_inner(1, cell.y) && is_inner(2, cell.x)) {
            cell.value[0] = value, cell.value[stage.sizes] = size;
            return;
        }
        auto before = [&](int axis, int i) { return i == 0 ? -stage.halo[axis] : 0; };
        auto after = [&](int axis, int i) { return i + 1 == extents[axis] ? stage.halo[axis] : 0; };
#pragma unroll 1
        for (int dz = before(0, cell.z); dz <= after(0, cell.z); dz++) {
#pragma unroll 1
            for (int dy = before(1, cell.y); dy <= after(1, cell.y); dy++) {
#pragma unroll 1
                for (int dx = before(2, cell.x); dx <= after(2, cell.x); dx++) {
                    float *copy = cell.value + dz * stage.pitch[0] + dy * stage.pitch[1] + dx;
                    copy[0] = value, copy[stage.sizes] = size;
                }
            }
        }
    }

    __device__ float tap(const Cell &cell, int tap) const { return __ldg(cell.value + stage.offsets[tap]); }
    __device__ float base(const Cell &cell) const { return 0.5f * (tap(cell, 0) + tap(cell, 1)); }

    // What a polynomial along the axis of the base's pair adds to the base.
    __device__ float polynomial(const Cell &cell, float middle) const {
        const int i = stage.parity[2] ? cell.x : stage.parity[1] ? cell.y : cell.z;
        const int extent = stage.parity[2] ? extents[2] : stage.parity[1] ? extents[1] : extents[0];
        const int pitch = stage.parity[2] ? 1 : stage.pitch[stage.parity[1]];
        const float *before = cell.value + min(stage.offsets[0], stage.offsets[1]),
                    *weights = POLYNOMIALS[min(i, 1)][min(extent - 1 - i, 2)];
        float lift = 0;
#pragma unroll
        for (int tap = 0; tap < 4; tap++) lift = fmaf(weights[tap], __ldg(before + (tap - 1) * pitch) - middle, lift);
        return lift;
    }

    // Predicts a cell, and hands over each clue but the last, in order.
    template <class Clue>
    __device__ float forecast(const Cell &cell, Clue clue) const {
        if (stage.taps == 0) return 0;
        const float *sizes = cell.value + stage.sizes;
        float sum = 0;
#pragma unroll
        for (int i = 0; i < OUTER_RING; i++) {
            sum += __ldg(sizes + stage.offsets[i]);
            if (i + 1 == INNER_RING || i + 1 == MIDDLE_RING || i + 1 == OUTER_RING)
                clue((i >= INNER_RING) + (i >= MIDDLE_RING), sum), sum = 0;
        }
        float middle = base(cell), lift = 0, spread = 0;
#pragma unroll
        for (int i = 0; i < MAX_TAPS; i++) {
            // Weights past the last tap are zero, so the count need only be checked now and then.
            if (i >= MIDDLE_RING && i % 8 == 2 && i >= stage.taps) break;
            float difference = tap(cell, i) - middle;
            lift = fmaf(stage.weights[2 + i], difference, lift);
            if (i < MIDDLE_RING) spread += fabsf(difference);
        }
        clue(3, spread);
        if (stage.cubic) lift = polynomial(cell, middle);
#pragma unroll
        for (int back = 0; back < 2; back++) {
            if (back >= job.tile.follows) break;
            float earlier = job.extra(back)[cell.place];
            lift = fmaf(stage.weights[back], earlier, lift);
            if (back == 0) clue(4, fabsf(earlier));
        }
        clue(5, fabsf(lift));
        return fminf(fmaxf(middle + lift, -PLANE_LIMIT), PLANE_LIMIT);
    }

    __device__ float quantum() const { return 2 * job.pass.mapping.reach * stage.step; }
};

// What the warps that predict share with the one that codes, for 32 rows at a time.
__shared__ unsigned contexts[LANES][LANES], codes[LANES][LANES], row_contexts[LANES], busy_rows[LANES];
__shared__ float predictions[LANES][LANES];

template <class Coder>
__device__ void code_rows(const Job &job, int count) {
    const int lane = lane_index();
    Coder coder(job);
    unsigned busy = coder.numbers(lane < count ? row_contexts[lane] : IDLE, lane < count ? busy_rows[lane] : 0);
    busy_rows[lane] = busy;
    for (unsigned left = __ballot_sync(ALL_LANES, busy); left; left &= left - 1) {
        int row = __ffs(left) - 1;
        codes[row][lane] = coder.numbers(contexts[row][lane], codes[row][lane]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    interpolate(const __grid_constant__ Work work, const __grid_constant__ Pass pass,
                const __grid_constant__ Stage stage) {
    const Job job(work, pass);
    if (stage.level < job.tile.finest_needed) return;
    const Part part(job, stage);
    const int lane = lane_index(), rows = part.rows();
    const bool interpolated = job.tile.coding.mode == INTERPOLATION, encoding = work.room.encoding;
    float *values = job.values(), *misses = job.extra(1);
    if (stage.known || !interpolated) {
        for (int row = warp_index(); row < rows; row += WARPS) {
            Cell cell = part.cell(row, lane);
            part.publish(cell, values[cell.place], interpolated ? fabsf(misses[cell.place]) : 0);
        }
        return;
    }
    const float step = part.quantum(), inverse = 1 / step;
    for (int first = 0; first < rows; first += LANES) {
        const int count = min(LANES, rows - first);
        for (int row = warp_index(); row < count; row += WARPS) {
            const Cell cell = part.cell(first + row, lane);
            float scale = stage.clues[CLUES - 1], source = encoding || job.tile.coding.mixed ? values[cell.place] : 0;
            float prediction =
                part.forecast(cell, [&](int clue, float value) { scale = fmaf(stage.clues[clue], value, scale); });
            const bool live = cell.real && !isnan(source);
            unsigned code = encoding && live ? zigzag(truncate(rintf((source - prediction) * inverse))) : 0;
            int total = __reduce_add_sync(ALL_LANES, live ? int(256 * fminf(fmaxf(scale, 0), 8)) : 0);
            bool any_live = __any_sync(ALL_LANES, live), busy = __any_sync(ALL_LANES, code);
            contexts[row][lane] = live ? context_at_level(STAGE_MISS, level_of(scale)) : IDLE;
            codes[row][lane] = code, predictions[row][lane] = prediction;
            if (lane == 0) {
                row_contexts[row] =
                    any_live ? context_at(STAGE_ROW, min(level_of(total / 4096.f) / 2, STAGE_ROWS - 1)) : IDLE;
                busy_rows[row] = busy;
            }
        }
        __syncthreads();
        if (warp_index() == 0) encoding ? code_rows<Writer>(job, count) : code_rows<Reader>(job, count);
        __syncthreads();
        for (int row = warp_index(); row < count; row += WARPS) {
            const Cell cell = part.cell(first + row, lane);
            float miss = unzigzag(codes[row][lane]) * step, value = predictions[row][lane] + miss;
            if (cell.real) values[cell.place] = value;
            if (cell.real && (stage.level > 0 || pass.followed)) misses[cell.place] = miss;
            part.publish(cell, value, fabsf(miss));
        }
    }
}

// A thread for each sample: every fourth lane of each probe's row.
extern "C" __global__ void __launch_bounds__(THREADS)
    sample_stage(const __grid_constant__ Work work, const __grid_constant__ Pass pass,
                 const __grid_constant__ Stage stage, const Probe *probes, unsigned count, float *samples) {
    const unsigned index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    const Probe probe = probes[index / 8];
    const Job job(work, pass, probe.tile);
    const Part part(job, stage);
    float *sample = samples + size_t(index) * SAMPLE_COLUMNS;
    const Cell cell = part.lines ? part.cell(probe.cell / 4 % part.rows(), probe.cell % 4 + 4 * (index % 8)) : Cell{};
    const float source = cell.real ? job.values()[cell.place] : NAN;
    for (int column = 0; column < SAMPLE_COLUMNS; column++) sample[column] = isnan(source) ? NAN : 0;
    if (isnan(source)) return;
    const float base = part.base(cell),
                prediction = part.forecast(cell, [&](int clue, float value) { sample[INPUTS + 1 + clue] = value; });
    for (int back = 0; back < job.tile.follows; back++) sample[back] = job.extra(back)[cell.place];
    for (int tap = 0; tap < MAX_TAPS; tap++) sample[2 + tap] = part.tap(cell, tap) - base;
    sample[INPUTS] = source - base, sample[INPUTS + CLUES] = 1;
    sample[SAMPLE_COLUMNS - 1] = fabsf(rintf((source - prediction) * (1 / part.quantum())));
}
