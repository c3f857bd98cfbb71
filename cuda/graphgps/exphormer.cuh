// Attention along the expander graph and from the hubs, with a thread for each head.
#pragma once
#include "layers.cuh"

namespace expander {

constexpr int HEADS = WIDTH / 4, DEGREE = 10, HUBS = 5;

__device__ inline float dot(float4 a, float4 b) { return fmaf(a.x, b.x, fmaf(a.y, b.y, fmaf(a.z, b.z, a.w * b.w))); }

__device__ inline void add_scaled(float4 &sum, float factor, float4 x) {
    sum = {fmaf(factor, x.x, sum.x), fmaf(factor, x.y, sum.y), fmaf(factor, x.z, sum.z), fmaf(factor, x.w, sum.w)};
}

__device__ inline float2 weight(float4 query, float4 key) {
    const float score = 0.5f * dot(query, key), weight = __expf(fminf(fmaxf(score, -5), 5));
    return {weight, fabsf(score) <= 5 ? 0.5f * weight : 0};
}

struct Message {
    float4 key, value;
};

struct Attend {
    const float4 (*qkv)[3][HEADS];
    const Message (*hubs)[HEADS];
    const unsigned *edges;
    float4 *output;
    float *totals;
    size_t nodes;

    __device__ Message of(size_t node, int head) const { return {qkv[node][1][head], qkv[node][2][head]}; }

    __device__ Message sender(size_t node, int head, int edge) const {
        return edge < DEGREE ? of(edges[edge * nodes + node], head) : hubs[edge - DEGREE][head];
    }

    __device__ void at(size_t item) const {
        const size_t node = item / HEADS, head = item % HEADS;
        float4 sum = {};
        float total = 0;
#pragma unroll
        for (int edge = 0; edge < DEGREE + HUBS; edge++) {
            const Message message = sender(node, head, edge);
            const float share = weight(qkv[node][0][head], message.key).x;
            add_scaled(sum, share, message.value), total += share;
        }
        output[item] = {sum.x / total, sum.y / total, sum.z / total, sum.w / total}, totals[item] = total;
    }
};

struct AttendBack {
    Attend attend;
    const float4 *gradient;
    float4 (*by_qkv)[3][HEADS];
    Message (*shares)[HUBS][HEADS];

    __device__ float edge(size_t receiver, int head, const Message &message, Message &by_sender) const {
        const size_t item = receiver * HEADS + head;
        const float4 query = attend.qkv[receiver][0][head], d = gradient[item];
        const float2 share = weight(query, message.key);
        const float inverse = __fdividef(1, attend.totals[item]);
        const float by_score = share.y * inverse * (dot(d, message.value) - dot(d, attend.output[item]));
        add_scaled(by_sender.key, by_score, query), add_scaled(by_sender.value, share.x * inverse, d);
        return by_score;
    }

    __device__ void at(size_t item) const {
        const size_t strip = item / HEADS, head = item % HEADS;
        Message by_hubs[HUBS] = {};
        for (size_t node = strip * STRIP; node < min(attend.nodes, (strip + 1) * STRIP); node++) {
            float4 by_query = {};
            Message by_own = {}, unused = {};
#pragma unroll
            for (int k = 0; k < DEGREE + HUBS; k++) {
                const Message message = attend.sender(node, head, k);
                add_scaled(by_query, edge(node, head, message, k < DEGREE ? unused : by_hubs[k % HUBS]), message.key);
                if (k < DEGREE) edge(attend.edges[k * attend.nodes + node], head, attend.of(node, head), by_own);
            }
            by_qkv[node][0][head] = by_query, by_qkv[node][1][head] = by_own.key, by_qkv[node][2][head] = by_own.value;
        }
        for (int hub = 0; hub < HUBS; hub++) shares[strip][hub][head] = by_hubs[hub];
    }
};

}  // namespace expander

TASK(expander_attention, expander::Attend)
TASK(expander_attention_back, expander::AttendBack)
