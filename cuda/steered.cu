// The steered recipe's work on grids. The structs of the same names in src/reconstruct/steered/ explain them.
#include "euler_flux.cuh"
#include "steered/nodes.cuh"

constexpr float TINY = 1e-33f, FAINTEST = 1e-22f;

struct Point {
    unsigned cell;
    Five state, change, given;
};

struct Sweep {
    const Point *points;
    Five *sources;
    const Five *attended;
    float *total;
    Five *earlier;
    Five mean;
    unsigned corrects;

    __device__ Five guess(size_t cell) const {
        Five guess = attended[cell];
        for (int c = 0; c < 5; c++) guess[c] = guess[c] / (total[cell] + FAINTEST) + mean[c];
        return guess;
    }

    __device__ void at(size_t index) const {
        const Point &point = points[index];
        Five next, last = sources[point.cell];
        if (corrects) {
            const Five found = guess(point.cell), before = earlier[index];
            for (int c = 0; c < 5; c++)
                next[c] = last[c] + 0.8f * (last[c] - before[c]) + 2.8f * (point.state[c] - found[c]);
        } else {
            for (int c = 0; c < 5; c++) next[c] = last[c] = point.state[c] - mean[c];
            total[point.cell] = 1;
        }
        sources[point.cell] = next, earlier[index] = last;
    }
};
TASK(sweep_points, Sweep)

struct Finish {
    Sweep sweep;
    Five *states;
    Block own, frame;
    unsigned known;

    __device__ void at(size_t index) const {
        const unsigned cell = known ? sweep.points[index].cell : index;
        states[frame.index(own.position(cell))] = known ? sweep.points[index].state : sweep.guess(cell);
    }
};
TASK(finish_guess, Finish)

struct Attend {
    const float *input;
    float *output;
    const float2 (*incoming)[2];
    float2 (*outgoing)[2];
    size_t cells, inner;
    float slope, decay;

    // A batch's loads are all in flight together; one at a time, their latency would be the kernel's time.
    static constexpr int BATCH = 16;

    __device__ void at(size_t line) const {
        const size_t first = line / inner * inner * cells + line % inner;
#pragma unroll
        for (int way = 0; way < 2; way++) {
            float2 carry = incoming ? incoming[line][way] : float2{};
            const int64_t step = way ? -inner : inner;
            int64_t at = first + (way ? (cells - 1) * inner : 0);
            for (int left = cells; left > 0; left -= BATCH, at += BATCH * step) {
                float given[BATCH], own[BATCH];
#pragma unroll
                for (int k = 0; k < BATCH; k++) {
                    if (k < left) given[k] = input[at + k * step], own[k] = way ? output[at + k * step] : given[k];
                }
#pragma unroll
                for (int k = 0; k < BATCH; k++) {
                    if (k >= left) break;
                    const float carried = decay * carry.x + TINY;
                    carry = {carried + given[k], decay * carry.y + carried};
                    output[at + k * step] = own[k] + (slope * carry.y + carried);
                }
            }
            if (outgoing) outgoing[line][way] = carry;
        }
    }
};
TASK(attend_lines, Attend)

struct Blur {
    const float *input;
    float *output;
    size_t cells, inner, reach;
    float taps[13];

    __device__ void at(size_t index) const {
        const int row = index / inner % cells;
        float sum = 0, total = 0;
        for (int d = -min(row, int(reach)); d <= min(int(cells) - 1 - row, int(reach)); d++) {
            sum += taps[abs(d)] * input[index + d * int64_t(inner)];
            total += taps[abs(d)];
        }
        output[index] = sum * (1 / total);
    }
};
TASK(blur_values, Blur)

struct Products {
    Grids grids;
    Symmetric *products;

    __device__ void at(size_t cell) const {
        const Values<Five, 3> slope = grids.slope(grids.states, grids.frame.position(cell));
        Symmetric sums = {};
        for (int a = 0; a < 3; a++)
            for (int b = a; b < 3; b++)
                for (int c = 0; c < 5; c++) sums.entries[Symmetric::entry(a, b)] += slope[a][c] * slope[b][c];
        products[cell] = sums;
    }
};
TASK(slope_products, Products)

__device__ inline float kinetic(const Five &s) { return 0.5f * (s[1] * s[1] + s[2] * s[2] + s[3] * s[3]); }

struct Describe {
    Grids grids;
    const Point *points;
    const Five *balances;
    Record *records;

    __device__ void at(size_t index) const {
        const Point point = points[index];
        const Position at = grids.own.position(point.cell);
        Five residual = {};
        if (balances) {
            const Five &s = point.state, change = balances[index];
            Five expected = {change[0]};
            for (int c = 1; c < 4; c++) expected[c] = (change[c] - s[c] * change[0]) / s[0];
            const float total = (change[4] - change[0] * (s[4] + kinetic(s))) / s[0];
            expected[4] = total - (s[1] * expected[1] + s[2] * expected[2] + s[3] * expected[3]);
            for (int c = 0; c < 5; c++) residual[c] = point.change[c] - expected[c];
        }
        records[index] = {
            grids.node(at), point.change, residual, point.given, {float(at[0]), float(at[1]), float(at[2])}};
    }
};
TASK(describe_points, Describe)

struct Probe {
    Grids grids;
    const unsigned *cells;
    Values<float, 6> *probes;

    __device__ void at(size_t index) const {
        const Node n = grids.node(grids.own.position(cells[index]));
        probes[index] = {n.state[0], n.state[1], n.state[2],
                         n.state[3], n.state[4], n.fine(0, 0) + n.fine(1, 1) + n.fine(2, 2)};
    }
};
TASK(probe_cells, Probe)

enum class Variables : unsigned { Plain, Primitive, Conserved };

struct Units {
    double offset[5], scale[5], gamma;
    float floors[2];
    Variables variables;

    __device__ Five admissible(Five state) const {
        if (variables != Variables::Plain) state[0] = fmaxf(state[0], floors[0]), state[4] = fmaxf(state[4], floors[1]);
        return state;
    }

    __device__ Values<double, 5> theirs(const Five &state) const {
        Values<double, 5> s;
        for (int c = 0; c < 5; c++) s[c] = state[c] * scale[c] + offset[c];
        if (variables == Variables::Primitive) s[4] *= (gamma - 1) * s[0];
        if (variables == Variables::Conserved) {
            s[4] += 0.5 * (s[1] * s[1] + s[2] * s[2] + s[3] * s[3]);
            for (int c = 1; c < 5; c++) s[c] *= s[0];
        }
        return s;
    }
};

struct Selection {
    const Five *states;
    const unsigned *cells;
    Block own, frame;
    Units units;

    __device__ Five state(Position at) const { return units.admissible(states[frame.index(at)]); }
};

__device__ inline Five conserved(const Five &s) {
    return {s[0], s[0] * s[1], s[0] * s[2], s[0] * s[3], s[0] * (s[4] + kinetic(s))};
}

struct Balance {
    Selection of;
    Five *balances;
    float narrowness[3];

    __device__ void at(size_t index) const {
        Five sums = {};
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            Five line[7];
            Position at = of.own.position(of.cells[index]);
            at[axis] -= 3;
#pragma unroll
            for (int k = 0; k < 7; k++, at[axis]++) line[k] = conserved(of.state(at));
            State<float> low[3], high[3];
#pragma unroll
            for (int i = 0; i < 15; i++) {
                const int cell = i / 5, k = i % 5;
                const auto value = [&](int j) { return line[cell + j][rotation(axis, k)]; };
                weno5(value(0), value(1), value(2), value(3), value(4), low[cell][k], high[cell][k]);
            }
#pragma unroll
            for (int face = 0; face < 2; face++) {
                const State<float> flux = hllc(high[face], low[face + 1], of.units.gamma);
                for (int k = 0; k < 5; k++)
                    sums[rotation(axis, k)] =
                        fmaf(flux[k], face ? -narrowness[axis] : narrowness[axis], sums[rotation(axis, k)]);
            }
        }
        for (int c = 0; c < 5; c++) balances[index][c] = isfinite(sums[c]) ? sums[c] : 0;
    }
};
TASK(balance_cells, Balance)

struct Deliver {
    Selection of;
    Components to;
    const Five *balances;
    float step;

    __device__ void at(size_t index) const {
        Five state = of.state(of.own.position(of.cells[index]));
        if (balances) {
            Five after = conserved(state);
            for (int c = 0; c < 5; c++) after[c] += step * balances[index][c];
            if (after[0] > 0.5f * state[0]) {
                for (int c = 1; c < 5; c++) after[c] /= after[0];
                after[4] -= kinetic(after);
                state = of.units.admissible(after);
            }
        }
        to.write(of.cells[index], of.units.theirs(state));
    }
};
TASK(deliver_cells, Deliver)
