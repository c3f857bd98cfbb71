// Mamba-2's convolution, with a thread for each channel, and its scan, with a thread for each column of a state.
#pragma once
#include "layers.cuh"

constexpr int TAPS = 4, CHUNK = 64;

struct Convolution {
    const float *projected;
    const unsigned *order;
    const float *taps, *step_bias;
    size_t length;

    __device__ size_t place(size_t step, int channel) const {
        return size_t(order[step]) * PROJECTED + INNER + channel;
    }
    __device__ float input(int64_t step, int channel) const {
        return step < 0 ? 0 : __ldg(projected + place(step, channel));
    }

    // A channel's taps and bias. A step length is a convolution too, with one tap.
    __device__ Values<float, TAPS + 1> weights(int channel) const {
        if (channel >= STEPS) return {0, 0, 0, 1, step_bias[channel - STEPS]};
        Values<float, TAPS + 1> weights;
        for (int k = 0; k <= TAPS; k++) weights[k] = taps[k * STEPS + channel];
        return weights;
    }

    static __device__ float sum(const Values<float, TAPS + 1> &w, const Values<float, TAPS> &x) {
        return fmaf(w[0], x[0], fmaf(w[1], x[1], fmaf(w[2], x[2], fmaf(w[3], x[3], w[4]))));
    }
};

struct Activate {
    Convolution convolution;
    float *active;

    __device__ void at(size_t strip) const {
        const int channel = thread_in_item<ACTIVE>();
        const int64_t first = strip * STRIP, end = min(convolution.length, (strip + 1) * STRIP);
        const auto weights = convolution.weights(channel);
        Values<float, TAPS> window;
        for (int k = 1; k < TAPS; k++) window[k] = convolution.input(first - TAPS + k, channel);
#pragma unroll 4
        for (int64_t step = first; step < end; step++) {
            window = {window[1], window[2], window[3], convolution.input(step, channel)};
            const float x = convolution.sum(weights, window);
            active[step * ACTIVE + channel] = channel < STEPS ? silu(x) : fmaxf(x, 0) + log1pf(__expf(-fabsf(x)));
        }
    }
};
SHARED_TASK(activate_steps, Activate, ACTIVE)

struct ActivateBack {
    Convolution convolution;
    const float *by_active;
    float *by_projected, *shares;

    __device__ void at(size_t strip) const {
        const int channel = thread_in_item<ACTIVE>();
        const int64_t first = strip * STRIP, end = min(convolution.length, (strip + 1) * STRIP);
        const int64_t last = min(int64_t(convolution.length), end + TAPS - 1) - 1;
        const auto weights = convolution.weights(channel);
        Values<float, TAPS> window, by_sums = {};
        float by_weights[TAPS + 1] = {};
        for (int k = 0; k < TAPS - 1; k++) window[k] = convolution.input(last - TAPS + 2 + k, channel);
#pragma unroll 4
        for (int64_t step = last; step >= first; step--) {
            window = {convolution.input(step - TAPS + 1, channel), window[0], window[1], window[2]};
            const float x = convolution.sum(weights, window), slope = channel < STEPS ? silu_slope(x) : logistic(x);
            by_sums = {__ldg(by_active + step * ACTIVE + channel) * slope, by_sums[0], by_sums[1], by_sums[2]};
            if (step >= end) continue;
            float by_input = 0;
            for (int lag = 0; lag < TAPS; lag++) {
                by_input = fmaf(weights[TAPS - 1 - lag], by_sums[lag], by_input);
                by_weights[TAPS - 1 - lag] = fmaf(window[TAPS - 1], by_sums[lag], by_weights[TAPS - 1 - lag]);
            }
            by_weights[TAPS] += by_sums[0];
            by_projected[convolution.place(step, channel)] = by_input;
        }
        float *share = shares + strip * (TAPS * STEPS + ACTIVE) + channel;
        for (int k = 0; k <= TAPS; k++)
            if (channel < STEPS || k == TAPS) share[k * STEPS] = by_weights[k];
    }
};
SHARED_TASK(activate_steps_back, ActivateBack, ACTIVE)

struct Vectors {
    const float *first;
    unsigned step_stride, head_stride;

    __device__ const float *of(size_t step, int head) const { return first + step * step_stride + head * head_stride; }

    __device__ void load(float (&vector)[SIDE], size_t step, int head) const {
#pragma unroll
        for (int i = 0; i < SIDE; i += 4) {
            const float4 quad = __ldg(reinterpret_cast<const float4 *>(of(step, head) + i));
            vector[i] = quad.x, vector[i + 1] = quad.y, vector[i + 2] = quad.z, vector[i + 3] = quad.w;
        }
    }
};

struct Sequence {
    const float *active, *log_rates;
    unsigned length, backwards;

    __device__ float span(size_t step, int head) const { return __ldg(active + step * ACTIVE + STEPS + head); }
};

struct Scan {
    Sequence sequence;
    Vectors own, write, read;
    float (*states)[SIDE][SIDE];
    float *decays, *output;
    const float *skips;
    unsigned transposed;

    __device__ void at(size_t item) const {
        const int column = thread_in_item<SIDE>(), head = item % HEADS;
        const size_t first = item / HEADS * CHUNK;
        const int steps = min(size_t(CHUNK), sequence.length - first);
        const float rate = expf(sequence.log_rates[head]), skip = skips ? skips[head] : 0;
        float state[SIDE], vector[SIDE], kept = 1, owed = 1;
#pragma unroll
        for (int row = 0; row < SIDE; row++)
            state[row] = !output ? 0 : transposed ? states[item][column][row] : states[item][row][column];
#pragma unroll 2
        for (int k = 0; k < steps; k++) {
            const size_t step = first + (sequence.backwards ? steps - 1 - k : k);
            const float span = sequence.span(step, head), decay = __expf(-span * rate),
                        value = __ldg(own.of(step, head) + column);
            const float factor = sequence.backwards ? owed : decay, added = sequence.backwards ? value : span * value;
            if (sequence.backwards) owed = decay;
            write.load(vector, step, head);
#pragma unroll
            for (int row = 0; row < SIDE; row++) state[row] = fmaf(factor, state[row], added * vector[row]);
            kept *= decay;
            if (!output) continue;
            read.load(vector, step, head);
            float sum = skip * value;
#pragma unroll
            for (int row = 0; row < SIDE; row++) sum = fmaf(state[row], vector[row], sum);
            output[step * INNER + head * SIDE + column] = sum;
        }
        if (output) return;
#pragma unroll
        for (int row = 0; row < SIDE; row++) states[item][row][column] = state[row] * owed;
        if (column == 0) decays[item] = kept;
    }
};
SHARED_TASK(scan_chunks, Scan, SIDE)

struct Carry {
    float *states;
    const float *decays;
    unsigned chunks, backwards;

    // The loads of a batch are in flight together.
    static constexpr int BATCH = 32;

    __device__ void at(size_t item) const {
        const auto chunk = [&](unsigned k) { return size_t(backwards ? chunks - 1 - k : k) * HEADS; };
        float carried = 0;
        for (unsigned first = 0; first < chunks; first += BATCH) {
            float own[BATCH], decay[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                const size_t at = chunk(min(first + k, chunks - 1));
                own[k] = states[at * SIDE * SIDE + item], decay[k] = decays[at + item / (SIDE * SIDE)];
            }
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                if (first + k < chunks) states[chunk(first + k) * SIDE * SIDE + item] = carried;
                carried = fmaf(decay[k], carried, own[k]);
            }
        }
    }
};
TASK(carry_states, Carry)

struct JoinHeads {
    Sequence sequence;
    const float *by_head;
    float *into;

    __device__ void at(size_t item) const {
        const size_t step = item / SIDE, entry = item % SIDE;
        float sum = 0;
#pragma unroll
        for (int head = 0; head < HEADS; head++)
            sum = fmaf(by_head[step * INNER + head * SIDE + entry], sequence.backwards ? sequence.span(step, head) : 1,
                       sum);
        into[step * ACTIVE + entry] = sum;
    }
};
TASK(join_heads, JoinHeads)

struct StepsBack {
    Sequence sequence;
    const float *skips, *y, *by_y, *by_scaled;
    const float (*carries)[SIDE][SIDE], (*returned)[SIDE][SIDE];
    float *by_active, *shares;

    // The two heads in a warp are of the same chunk, so they take the same steps.
    static __device__ float head_sum(float x) {
        for (int distance = SIDE / 2; distance; distance /= 2) x += __shfl_xor_sync(ALL_LANES, x, distance);
        return x;
    }

    __device__ void at(size_t item) const {
        const int column = thread_in_item<SIDE>(), head = item % HEADS;
        const int64_t chunk = item / HEADS, end = min(int64_t(sequence.length), (chunk + 1) * CHUNK);
        const float rate = expf(sequence.log_rates[head]), skip = skips[head];
        float by_decay = 0, by_rate = 0, by_skip = 0;
        for (int row = 0; end < sequence.length && row < SIDE; row++)
            by_decay = fmaf(carries[item + HEADS][row][column], returned[item][row][column], by_decay);
#pragma unroll 4
        for (int64_t step = end - 1; step >= chunk * CHUNK; step--) {
            const size_t place = step * INNER + head * SIDE + column, own = step * ACTIVE + head * SIDE + column;
            const float x = __ldg(sequence.active + own), span = sequence.span(step, head);
            const float d = __ldg(by_y + place), d_scaled = __ldg(by_scaled + place), written = x * d_scaled;
            by_decay += d * (__ldg(y + place) - skip * x) - span * written;
            by_rate -= span * rate * by_decay, by_skip += d * x;
            by_active[own] = skip * d + span * d_scaled;
            const float by_span = head_sum(written - rate * by_decay);
            if (column == 0) by_active[step * ACTIVE + STEPS + head] = by_span;
        }
        by_rate = head_sum(by_rate), by_skip = head_sum(by_skip);
        if (column == 0) shares[2 * chunk * HEADS + head] = by_rate, shares[(2 * chunk + 1) * HEADS + head] = by_skip;
    }
};
SHARED_TASK(steps_back, StepsBack, SIDE)
