// The predictor's wavefront, a warp for each tile. Mirrors src/codec/cpu/predictor.rs.
//
// At step t lane x holds row t - x. A lane keeps its own past in delay lines and gets its neighbours' by shuffles,
// and each neighbour then slides through registers, so a step loads only the newest cell of each column.
#include "codec/coder.cuh"

constexpr int OWN_TAPS = 39, REFERENCE_TAPS = 27, CLASSES = 100, STYLES = 4;
constexpr float TRUST = 2, CALM = 0.3f, MEMORY = 0.25f, DISAGREEMENT = 0.1f;

__device__ inline int side_of(int i, int n) { return i < 2 ? i : 4 - min(n - 1 - i, 2); }
__device__ inline int row_class(int z, int y, int depth, int height) {
    return 25 * (z < 2 ? z : 2 + (z + 1 == depth)) + 5 * side_of(y, height);
}

// The references' part in each cell's prediction, a block for each tile and a warp for each plane.
template <int REFERENCES>
__device__ void guess_tile(const Job &job, const float *weights) {
    const int depth = job.tile.size[0], height = job.tile.size[1], width = job.tile.size[2], x = lane_index();
    // A strip has one plane, whose rows are shared out instead.
    const int length = depth > 1 ? height : (height + WARPS - 1) / WARPS, runs = depth > 1 ? depth : WARPS;
    float own[REFERENCES][9][3], *guesses = job.extra(1) + x;
    int loaded = -1;
    for (int run = warp_index(); run < runs; run += WARPS) {
        const int z = depth > 1 ? run : 0, first = depth > 1 ? 0 : run * length;
        for (int y = first; y < min(first + length, height); y++) {
            const int kind = row_class(z, y, depth, height);
            float sums[3] = {};
#pragma unroll
            for (int back = 0; back < REFERENCES; back++) {
                if (kind != loaded) {
#pragma unroll
                    for (int tap = 0; tap < REFERENCE_TAPS; tap++) {
                        // This lane's cell counts toward the guess of the lane that sees it at this dx.
                        int guessed = x + 1 - tap % 3;
                        bool used = guessed >= 0 && guessed < width && x < width;
                        own[back][tap / 3][tap % 3] = used ? __ldg(weights +
                                                                   ((back * STYLES + job.tile.coding.style) * CLASSES +
                                                                    kind + side_of(guessed, width)) *
                                                                       REFERENCE_TAPS +
                                                                   tap)
                                                           : 0;
                    }
                }
#pragma unroll
                for (int line = 0; line < 9; line++) {
                    int row =
                        min(max(z + line / 3 - 1, 0), depth - 1) * height + min(max(y + line % 3 - 1, 0), height - 1);
                    float value = __ldg(job.values(back + 1) + row * LANES + x);
#pragma unroll
                    for (int dx = 0; dx < 3; dx++) sums[dx] = fmaf(own[back][line][dx], value, sums[dx]);
                }
            }
            loaded = kind;
            float left = __shfl_up_sync(ALL_LANES, sums[0], 1), right = __shfl_down_sync(ALL_LANES, sums[2], 1);
            guesses[(z * height + y) * LANES] = (x > 0 ? left : 0) + (x + 1 < LANES ? right : 0) + sums[1];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    guess(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const float *weights,
          unsigned references) {
    const Job job(work, pass);
    if (job.tile.coding.mode == PREDICTOR) references == 1 ? guess_tile<1>(job, weights) : guess_tile<2>(job, weights);
}

// A lane's last 32 steps, in its own bank of shared memory.
struct DelayLine {
    float *slots;

    __device__ float &operator[](int step) const { return slots[(step & 31) * LANES]; }
};

// The neighbours within a squared distance, by [planes back][dx + 2][dy + 2].
template <int LIMIT>
struct Window {
    float cells[3][5][5] = {};
    // The lane's own cell at the newest step that any lane needs of each plane, and at the steps before.
    float own[3][7] = {};

    __host__ __device__ static constexpr bool has(int back, int dy, int dx) {
        return dy <= 2 && back * back + dy * dy + dx * dx <= LIMIT && (back || dy + dx < 0);
    }

    // How many steps ahead of the cell itself that newest step is.
    __host__ __device__ static constexpr int lead(int back) { return back == 0 ? -1 : back == 1 ? 3 : 2; }

    __device__ void slide(int back, float newest) {
#pragma unroll
        for (int age = 6; age > 0; age--) own[back][age] = own[back][age - 1];
        own[back][0] = newest;
#pragma unroll
        for (int dx = -2; dx <= 2; dx++) {
#pragma unroll
            for (int dy = -2; dy <= 2; dy++) {
                if (!has(back, dy, dx)) continue;
                float &cell = cells[back][dx + 2][dy + 2];
                if (has(back, dy + 1, dx)) {
                    cell = cells[back][dx + 2][dy + 3];
                    continue;
                }
                cell = own[back][lead(back) - dy - dx];
                if (dx) cell = __shfl_sync(ALL_LANES, cell, lane_index() + dx);
                if (dx && unsigned(lane_index() + dx) >= LANES) cell = 0;
            }
        }
    }

    // Continues a sum over the neighbours within a squared distance, in the order of the stencils.
    template <int WITHIN, class Weight>
    __device__ float sum(float sum, Weight weight) const {
        int tap = 0;
#pragma unroll
        for (int index = 0; index < 75; index++) {
            int back = 2 - index / 25, dx = index / 5 % 5 - 2, dy = index % 5 - 2;
            if (Window<WITHIN>::has(back, dy, dx))
                sum = fmaf(weight(tap++, back * back + dy * dy + dx * dx), cells[back][dx + 2][dy + 2], sum);
        }
        return sum;
    }

    __device__ float near_sum() const {
        return sum<3>(0, [](int, int radius2) { return 1.f / radius2; });
    }

    __device__ float lorenzo() const {
        auto &behind = cells[1];
        return behind[1][1] - behind[1][2] - behind[2][1] + behind[2][2] - cells[0][1][1] + cells[0][1][2] +
               cells[0][2][1];
    }
};

// Counts through a tile's rows, and the empty ones between its planes.
struct RowCounter {
    int z, y, row;

    __device__ bool is_real(int depth, int height) const { return unsigned(y) < height && z < depth; }
    __device__ void advance(int height, int period) {
        row += unsigned(y) < height;
        if (++y == period) y = 0, z++;
    }
};

// History keeps the upper half of a float, so that a size and an advantage share a word.
__device__ inline float upper_half(float value) { return __uint_as_float(__float_as_uint(value) & 0xffff0000); }
__device__ inline float lower_half(float pair) { return __uint_as_float(__float_as_uint(pair) << 16); }

extern __shared__ float lines[];

template <class Coder, bool FITTED>
__device__ void predict_tile(const Job &job, const float4 *weights, bool guessed) {
    constexpr int AHEAD = 4;
    weights += job.tile.coding.style * CLASSES * 10;
    const int depth = job.tile.size[0], height = job.tile.size[1], width = job.tile.size[2], x = lane_index();
    const int period = max(height + 1, 4), steps = (depth - 1) * period + height + LANES - 1;
    const bool mixed = job.tile.coding.mixed, sourced = Coder::ENCODING || mixed;
    auto line = [&](int index) { return DelayLine{lines + index * LANES * LANES + x}; };
    const DelayLine last = line(0), misses = line(1), older = line(2), guesses = line(2 + FITTED),
                    sources = line(2 + FITTED + guessed);
    for (int slot = 0; slot < (2 + FITTED + guessed + sourced) * LANES; slot++) last.slots[slot * LANES] = 0;

    float *plane = job.values() + x;
    const float *guess_plane = job.extra(1) + x;
    RowCounter fetching{0, 0, 0}, own{0, -x, 0}, leaving{0, 1 - LANES, 0};
    float2 fetched[AHEAD];
    auto fetch = [&] {
        bool real = fetching.is_real(depth, height);
        float2 row{real && sourced ? plane[fetching.row * LANES] : 0,
                   real && guessed ? guess_plane[fetching.row * LANES] : 0};
        fetching.advance(height, period);
        return row;
    };
#pragma unroll
    for (float2 &row : fetched) row = fetch();

    Coder coder(job);
    Window<FITTED ? 6 : 3> values;
    Window<3> sizes;
    Window<1> advantages;
    float filter[OWN_TAPS + 1] = {}, value = 0, size = 0, advantage = 0;
    int loaded = -1;
    for (int first = 0; first < steps; first += AHEAD) {
#pragma unroll
        for (int within = 0; within < AHEAD; within++) {
            const int step = first + within;
            if (step >= steps) break;
            if (sourced) sources[step + x] = fetched[within].x;
            if (guessed) guesses[step + x] = fetched[within].y;
            fetched[within] = fetch();

            const bool present = own.is_real(depth, height) && x < width;
            const int kind = present ? row_class(own.z, own.y, depth, height) + side_of(x, width) : loaded;
            own.advance(height, period);
            if (kind != loaded) {
#pragma unroll
                for (int part = FITTED ? 0 : 9; part < 10; part++) {
                    float4 four = __ldg(weights + 10 * kind + part);
                    filter[4 * part] = four.x, filter[4 * part + 1] = four.y, filter[4 * part + 2] = four.z,
                               filter[4 * part + 3] = four.w;
                }
            }
            loaded = kind;

            float pair = depth > 1 ? misses[step + 3 - period] : 0;
            values.slide(0, value), values.slide(1, depth > 1 ? last[step + 3 - period] : 0);
            sizes.slide(0, size), sizes.slide(1, upper_half(pair));
            if constexpr (FITTED) {
                values.slide(2, depth > 1 ? older[step + 1 - period] : 0);
                older[step] = values.own[1][2];
                advantages.slide(0, advantage), advantages.slide(1, lower_half(pair));
            }

            const float plain = values.lorenzo(), size_sum = sizes.near_sum(), norm = filter[OWN_TAPS];
            float smooth = plain, prediction = plain;
            if constexpr (FITTED) {
                smooth = values.template sum<6>(guessed ? guesses[step] : 0, [&](int tap, int) { return filter[tap]; });
                smooth = fminf(fmaxf(smooth, -PLANE_LIMIT), PLANE_LIMIT);
                advantage = advantages.sum<1>(0, [](int, int) { return 1.f; });
                prediction = fmaf(__saturatef(fmaf(advantage / (size_sum + CALM), TRUST, 1)), smooth - plain, plain);
            }
            prediction = fminf(fmaxf(prediction, -PLANE_LIMIT), PLANE_LIMIT);
            const float nearest = rintf(prediction), sign = copysignf(1, prediction - nearest),
                        source = sourced ? sources[step] : 0;
            const unsigned level = level_of(fmaf(DISAGREEMENT, fabsf(smooth - plain), size_sum * norm));
            const unsigned lean = FITTED ? __float2uint_ru(8 * fabsf(prediction - nearest)) : 0;
            const bool live = present && !isnan(source);
            unsigned context = level < LEANING_LEVELS && lean
                                   ? context_at(LEANING_MISS, (lean - 1) * LEANING_LEVELS + level)
                                   : context_at_level(MISS, level);
            unsigned miss = coder.numbers(live ? context : IDLE, zigzag(int((source - nearest) * sign)));

            value = Coder::ENCODING ? source : fmaf(unzigzag(miss), sign, nearest);
            size = upper_half(live ? fabsf(value - prediction) : present ? size_sum * norm : 0);
            advantage = live ? upper_half(fmaf(MEMORY, advantage,
                                               (1 - 3 * MEMORY) * (fabsf(value - plain) - fabsf(value - smooth))))
                             : 0;
            if (!live) value = 0;
            if (mixed && present && !live) value = rintf(values.near_sum() * norm);
            last[step] = value,
            misses[step] = __uint_as_float(__float_as_uint(size) | __float_as_uint(advantage) >> 16);
            if ((!Coder::ENCODING || mixed) && leaving.is_real(depth, height))
                plane[leaving.row * LANES] = last[step + 1 + x];
            leaving.advance(height, period);
        }
    }
}

#define PREDICT_KERNEL(name, Coder, FITTED)                                                                     \
    extern "C" __global__ void __launch_bounds__(LANES)                                                         \
        name(const __grid_constant__ Work work, const __grid_constant__ Pass pass, const float4 *weights,       \
             unsigned references) {                                                                             \
        const Job job(work, pass);                                                                              \
        if (job.tile.coding.mode == PREDICTOR) predict_tile<Coder, FITTED>(job, weights, FITTED && references); \
    }
PREDICT_KERNEL(write_fitted, Writer, true)
PREDICT_KERNEL(read_fitted, Reader, true)
PREDICT_KERNEL(write_plain, Writer, false)
PREDICT_KERNEL(read_plain, Reader, false)
