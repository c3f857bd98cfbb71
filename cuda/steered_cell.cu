// The steered recipe's local layer, with a warp for each cell and a lane for each of its known points.
// The structs of the same names in src/reconstruct/steered/cell/mod.rs explain these.
#include "steered/kriging.cuh"
#include "steered/nearest.cuh"

constexpr int WARPS = 4;
constexpr float OVERSHOOT = 0.5f;

// Shares the items among the warps, which read the weights from shared memory.
template <class Visit>
__device__ __forceinline__ void for_each_item(const Weights *given, size_t count, Visit visit) {
    __shared__ __align__(16) Weights weights;
    __shared__ Tile tiles[WARPS];
    for (int i = threadIdx.x; given && i < sizeof(Weights) / sizeof(float); i += WARPS * K)
        reinterpret_cast<float *>(&weights)[i] = reinterpret_cast<const float *>(given)[i];
    __syncthreads();
    const int warp = threadIdx.x / K;
    for (size_t item = blockIdx.x * WARPS + warp; item < count; item += gridDim.x * WARPS)
        visit(item, tiles[warp], weights);
}

struct Audience {
    Grids grids;
    const unsigned *cells;
    const Record *records;
    const Group *tree;
    size_t record_count, group_count;

    // Gives the record of this lane's point.
    __device__ __forceinline__ const Record &listen(Edge &edge, CellTerms &cell, Position at, bool featured) const {
        const Record &stored = records[nearest_point(tree, at.values)], heard = stored;
        describe(edge, cell, at.values, grids.node(at), grids.wide[grids.frame.index(at)], heard, featured);
        return stored;
    }
};

struct Uncertainty {
    Components to;
    double scales[5];
    float variances[5], distances[2];
};

struct Refine {
    Audience audience;
    const Weights *weights;
    Uncertainty uncertainty;
    unsigned estimates_uncertainty;
};

extern "C" __global__ void __launch_bounds__(WARPS *K, 3)
    refine_cells(const __grid_constant__ Refine task, size_t count) {
    for_each_item(task.weights, count, [&](size_t item, Tile &tile, const Weights &weights) {
        const Grids &grids = task.audience.grids;
        const Position at = grids.own.position(task.audience.cells[item]);
        Edge edge;
        CellTerms cell;
        Heads heads = {};
        const Record &heard = task.audience.listen(edge, cell, at, task.weights);
        if (cell.steered) Activations().forward(tile, weights, edge.features, heads);
        Kriging kriging;
        float correction[5];
        kriging.forward(tile, edge, cell, heads, correction);
        Five &state = grids.states[grids.frame.index(at)];
#pragma unroll
        for (int c = 0; c < 5; c++) {
            const float low = warp_min(heard.node.state[c]), high = -warp_min(-heard.node.state[c]);
            const float margin = OVERSHOOT * (high - low);
            if (lane_index() == 0) state[c] = fminf(fmaxf(state[c] + correction[c], low - margin), high + margin);
        }
        if (!task.estimates_uncertainty) return;
        const Uncertainty &u = task.uncertainty;
        const float nearest = root(warp_min(inner<3>(edge.offset, edge.offset)));
        const float remoteness = fmaxf(nearest - u.distances[0], 0) / (nearest + u.distances[1]);
        Values<double, 5> errors;
#pragma unroll
        for (int c = 0; c < 5; c++)
            errors[c] = u.scales[c] * root(fmaxf(kriging.variance(heard.given[c]), 0) + remoteness * u.variances[c]);
        if (lane_index() == 0) u.to.write(task.audience.cells[item], errors);
    });
}

struct Lesson {
    float target[5], weight;
};

struct Collect {
    Audience audience;
    const Lesson *lessons;
    Example *examples;

    __device__ void at(size_t item) const {
        Edge edge;
        CellTerms cell;
        audience.listen(edge, cell, audience.grids.own.position(audience.cells[item]), true);
        for (int c = 0; c < 5; c++) cell.target[c] = lessons[item].target[c];
        cell.weight = lessons[item].weight;
#pragma unroll
        for (int i = 0; i < sizeof(Edge) / sizeof(float); i++)
            examples[item].rows[i][lane_index()] = reinterpret_cast<const float *>(&edge)[i];
        if (lane_index() == 0) examples[item].cell = cell;
    }
};
SHARED_TASK(collect_examples, Collect, K)

struct Gradient {
    Weights weights;
    float loss;
};

struct Learn {
    const Example *examples;
    const Weights *weights;
    Gradient *gradients;
    uint64_t example_count, seed, run;
    float share;
};

// `hash` in src/reconstruct/sampling.rs.
__device__ inline uint64_t hash(uint64_t seed, uint64_t counter) {
    uint64_t z = seed + (counter + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

extern "C" __global__ void __launch_bounds__(WARPS *K)
    learn_examples(const __grid_constant__ Learn task, size_t count) {
    for_each_item(task.weights, count, [&](size_t item, Tile &tile, const Weights &weights) {
        const Example &example = task.examples[hash(task.seed, item) % task.example_count];
        const CellTerms cell = example.cell;
        Gradient &into = task.gradients[item];
        if (!cell.steered) {
            for (int i = lane_index(); i < sizeof(Gradient) / sizeof(float); i += K)
                reinterpret_cast<float *>(&into)[i] = 0;
            return;
        }
        Edge edge;
#pragma unroll
        for (int i = 0; i < sizeof(Edge) / sizeof(float); i++)
            reinterpret_cast<float *>(&edge)[i] = example.rows[i][lane_index()];
        Activations activations;
        Heads heads;
        Kriging kriging;
        float gradient[5], loss = 0;
        activations.forward(tile, weights, edge.features, heads);
        kriging.forward(tile, edge, cell, heads, gradient);
        for (int c = 0; c < 5; c++) {
            const float error = gradient[c] - cell.target[c], weight = cell.weight * task.share;
            loss += weight * error * error, gradient[c] = 2 * weight * error;
        }
        if (lane_index() == 0) into.loss = loss;
        activations.backward(tile, weights, edge.features, kriging.backward(tile, edge, cell, heads, gradient),
                             into.weights);
    });
}
