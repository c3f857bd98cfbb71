// Message passing, with a warp for each node. A lane weighs one cell of the cube around it, and sums two channels.
#pragma once
#include "layers.cuh"

constexpr int CUBE = 27;

// One cell of the cube around a node, and how many of the node's neighbours are that cell.
struct Neighbour {
    unsigned node;
    float count;
};

struct Stencil {
    const uint8_t *depths;
    Block block;
    unsigned reach, layer;

    // Past the grid or the cube, this is the node itself with a count of -1.
    __device__ Neighbour around(unsigned node) const {
        const int lane = lane_index(), step[3] = {lane / 9 - 1, lane / 3 % 3 - 1, lane % 3 - 1};
        const Position at = block.position(node);
        int ways[4] = {1, 0, 0, 0};
        bool inside = lane < CUBE;
#pragma unroll
        for (int a = 0; a < 3; a++) {
            inside &= unsigned(at[a] + step[a]) < block.shape[a];
            const int stay = step[a] == 0, go = stay ? (at[a] == 0) + (at[a] + 1 == block.shape[a]) : 1;
#pragma unroll
            for (int k = 3; k >= 0; k--) ways[k] = stay * ways[k] + (k ? go * ways[k - 1] : 0);
        }
        if (!inside) return {node, -1};
        const int count = ways[1] + (reach > 1) * ways[2] + (reach > 2) * ways[3];
        return {node + (step[0] * block.shape[1] + step[1]) * block.shape[2] + step[2], float(count)};
    }

    __device__ float messages(unsigned receiver, unsigned sender, float count) const {
        return count < 0 ? 0 : (depths[sender] <= layer ? count : 0) + (receiver == sender);
    }
};

enum class Rule : unsigned { Attention, Degrees, Mean };

struct Weighing {
    Stencil stencil;
    const float2 *scores;
    float *norms;
    Rule rule;

    // An edge's logit, and the slope of the activation there.
    __device__ float2 logit(unsigned receiver, unsigned sender) const {
        const float sum = scores[sender].x + scores[receiver].y, slope = sum > 0 ? 1 : 0.2f;
        return {slope * sum, slope};
    }

    __device__ float2 weights(unsigned receiver, unsigned sender, float count) const {
        if (rule == Rule::Mean) return {fmaxf(count, 0) / (stencil.reach == 1 ? 6 : stencil.reach == 2 ? 18 : 26), 0};
        const float messages = stencil.messages(receiver, sender, count);
        if (rule == Rule::Degrees) return {messages * norms[receiver] * norms[sender], 0};
        const float2 edge = logit(receiver, sender);
        const float weight = messages > 0 ? messages * __expf(edge.x - norms[receiver]) : 0;
        return {weight, weight * edge.y};
    }

    __device__ void at(size_t node) const {
        const Neighbour sender = stencil.around(node);
        const float messages = stencil.messages(node, sender.node, sender.count);
        const float own = rule == Rule::Attention && messages > 0 ? logit(node, sender.node).x : -3e38f;
        const float peak = -warp_min(-own), total = warp_sum(messages * __expf(own - peak));
        if (lane_index() == 0) norms[node] = rule == Rule::Attention ? peak + logf(total) : rsqrtf(total);
    }
};
SHARED_TASK(weigh_nodes, Weighing, 32)

struct Gather {
    Weighing weighing;
    const float2 *values;
    float2 *output;
    const float *bias;
    const float2 *own;
    float *expected;
    float (*by_scores)[2];
    unsigned channels, transposed;

    __device__ void at(size_t node) const {
        // Each edge's weights and row, which a lane reads with one load where three shuffles would be needed.
        __shared__ float4 all_edges[4][32];
        float4 *edges = all_edges[threadIdx.x / 32];
        const unsigned pairs = channels / 2, lane = lane_index(), pair = min(lane, pairs - 1);
        const Neighbour other = weighing.stencil.around(node);
        const float2 weight =
            weighing.weights(transposed ? other.node : node, transposed ? node : other.node, other.count);
        __syncwarp();
        edges[lane] = {weight.x, weight.y, __uint_as_float(other.node)};
        __syncwarp();
        float2 sum = bias ? float2{bias[2 * pair], bias[2 * pair + 1]} : float2{}, sloped = {};
#pragma unroll
        for (int k = 0; k < CUBE; k++) {
            const float4 edge = edges[k];
            const float2 value = __ldg(values + size_t(__float_as_uint(edge.z)) * pairs + pair);
            sum = {fmaf(edge.x, value.x, sum.x), fmaf(edge.x, value.y, sum.y)};
            sloped = {fmaf(edge.y, value.x, sloped.x), fmaf(edge.y, value.y, sloped.y)};
        }
        if (output && lane < pairs) output[node * pairs + lane] = sum;
        if (!own) return;
        const float2 row = lane < pairs ? own[node * pairs + lane] : float2{};
        const float mean = transposed ? expected[other.node] : warp_sum(row.x * sum.x + row.y * sum.y);
        const float by_score = warp_sum(row.x * sloped.x + row.y * sloped.y - weight.y * mean);
        if (lane == 0 && !transposed) expected[node] = mean;
        if (lane == 0) by_scores[node][!transposed] = by_score;
    }
};
SHARED_TASK(gather_messages, Gather, 32)

struct Maximum {
    Stencil stencil;
    const float *values;
    float *peaks, *ties;
    const float *gradient;
    float *output;

    __device__ void at(size_t node) const {
        const Neighbour other = stencil.around(node);
        const float count = stencil.messages(gradient ? other.node : node, gradient ? node : other.node, other.count);
        for (int channel = lane_index(); channel < WIDTH; channel += 32) {
            float peak = values[node * WIDTH + channel], sum = 0;
            for (int k = 0; k < CUBE; k++) {
                const float messages = __shfl_sync(ALL_LANES, count, k);
                const size_t there = size_t(__shfl_sync(ALL_LANES, other.node, k)) * WIDTH + channel;
                if (messages == 0) continue;
                if (gradient) {
                    if (peak == peaks[there]) sum += messages * gradient[there] / ties[there];
                } else if (values[there] >= peak) {
                    sum = (values[there] == peak ? sum : 0) + messages, peak = values[there];
                }
            }
            (gradient ? output : ties)[node * WIDTH + channel] = sum;
            if (!gradient) peaks[node * WIDTH + channel] = peak;
        }
    }
};
SHARED_TASK(largest_messages, Maximum, 32)
