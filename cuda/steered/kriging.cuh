// A cell's kriging in the steered metric, and its gradient: src/reconstruct/steered/cell/kriging.rs.
// A lane keeps its own row of the system in registers.
#pragma once
#include "network.cuh"

constexpr float NUGGET = 3e-3f, RELATIVE_NUGGET = 4e-6f;

// The five metrics, each times its share in the untrained mixture.
__device__ __forceinline__ Symmetric prior_metric(const CellTerms &cell, int k) {
    const Symmetric &u = cell.wide;
    Symmetric m;
#pragma unroll
    for (int a = 0; a < 3; a++) {
#pragma unroll
        for (int b = a; b < 3; b++) {
            const float square = u(a, 0) * u(0, b) + u(a, 1) * u(1, b) + u(a, 2) * u(2, b), diagonal = a == b;
            const float all[5] = {0.2f * cell.fine(a, b), 0.7f * u(a, b), 0.1f * square, 0.003f * diagonal,
                                  0.01f * diagonal * u(a, b)};
            m.entries[Symmetric::entry(a, b)] = all[k];
        }
    }
    return m;
}

__device__ inline float factor(float x) { return __expf(fmaf(sigmoid(x), 8, -4)); }

__device__ inline float factor_slope(float x) {
    const float s = sigmoid(x);
    return factor(x) * (s - s * s) * 8;
}

// A point as the other lanes read it from the tile.
struct Site {
    float offset[3], learned[8], stretched[3], to_cell, spare;

    __device__ __forceinline__ float between(const Site &other) const {
        float square = 1;
#pragma unroll
        for (int a = 0; a < 3; a++)
            square = fmaf(offset[a] - other.offset[a], stretched[a] - other.stretched[a], square);
#pragma unroll
        for (int c = 0; c < 8; c++) square = fmaf(learned[c] - other.learned[c], learned[c] - other.learned[c], square);
        return root(fmaxf(square, 1));
    }

    __device__ __forceinline__ void share(Tile &tile) const {
        __syncwarp();
        store_quads<16>(tile.rows[lane_index()], reinterpret_cast<const float *>(this));
        __syncwarp();
    }
};

struct Kriging {
    Site site;
    float multipliers[K], inverse_pivot, weight, kriging_variance;

    __device__ __forceinline__ void forward(Tile &tile, const Edge &edge, const CellTerms &cell, const Heads &heads,
                                            float (&correction)[5]) {
        const int lane = lane_index();
        Symmetric metric = {};
#pragma unroll
        for (int k = 0; k < 5; k++) {
            const Symmetric part = prior_metric(cell, k);
            const float scale = factor(heads.cell[k]);
            for (int e = 0; e < 6; e++) metric.entries[e] = fmaf(part.entries[e], scale, metric.entries[e]);
        }
        site = {};
        for (int a = 0; a < 3; a++) site.offset[a] = edge.offset[a], site.learned[5 + a] = heads.extra[a];
        apply(metric, site.offset, site.stretched);
#pragma unroll
        for (int i = 0; i < 30; i++)
            site.learned[i % 5] = fmaf(heads.mix[i / 5], edge.vectors[i / 5][i % 5], site.learned[i % 5]);
        site.to_cell = root(inner<8>(site.learned, site.learned, inner<3>(site.offset, site.stretched, 1)));
        const float nugget = fmaxf(factor(heads.nugget) * NUGGET, site.to_cell * RELATIVE_NUGGET);

        site.share(tile);
        float(&row)[K] = multipliers;
#pragma unroll
        for (int k = 0; k < K; k++) {
            Site other;
            load_quads<16>(reinterpret_cast<float *>(&other), tile.rows[k]);
            row[k] = site.to_cell - site.between(other) + (other.to_cell - 1) + (k == lane ? nugget : 0);
        }
        // By symmetry a pivot's row is its column, which the lanes publish with one store.
        __syncwarp();
#pragma unroll
        for (int k = 0; k < K; k++) {
            tile.rows[k][lane] = row[k];
            __syncwarp();
            float pivot_row[K];
#pragma unroll
            for (int first = k / 4 * 4; first < K; first += 4) load_quads<4>(pivot_row + first, tile.rows[k] + first);
            const float inverse = __fdividef(1, pivot_row[k]);
            if (k == lane) inverse_pivot = inverse;
            row[k] = k == lane ? 0 : -row[k] * inverse;
#pragma unroll
            for (int later = k + 1; later < K; later++) row[later] = fmaf(row[k], pivot_row[later], row[later]);
        }
        weight = solve(1);
        kriging_variance = __fdividef(1, warp_sum(weight));
        weight *= kriging_variance;

#pragma unroll
        for (int c = 0; c < 5; c++) {
            float sum = 0;
#pragma unroll
            for (int a = 0; a < 6; a++)
                sum = fmaf(fmaf(heads.weighted[a] + (a ? 0 : 2), weight, heads.plain[a] * (1.f / K)),
                           edge.vectors[a][c], sum);
            correction[c] = cell.scale * warp_sum(sum);
        }
    }

    __device__ __forceinline__ float solve(float right) const {
#pragma unroll
        for (int k = 0; k < K; k++) right = fmaf(multipliers[k], __shfl_sync(ALL_LANES, right, k), right);
        return right * inverse_pivot;
    }

    __device__ __forceinline__ float variance(float value) const {
        const float deviation = value - warp_sum(value * weight);
        return warp_sum(solve(deviation) * deviation) * kriging_variance * (1.f / (K - 1));
    }

    __device__ __forceinline__ Heads backward(Tile &tile, const Edge &edge, const CellTerms &cell, const Heads &heads,
                                              const float (&gradient)[5]) const {
        Heads d;
        float by_weight = 0;
#pragma unroll
        for (int a = 0; a < 6; a++) {
            const float along = cell.scale * inner<5>(edge.vectors[a], gradient);
            d.weighted[a] = along * weight, d.plain[a] = along * (1.f / K);
            by_weight = fmaf(along, heads.weighted[a] + (a ? 0 : 2), by_weight);
        }
        const float adjoint = solve(by_weight - warp_sum(by_weight * weight));
        d.nugget = -adjoint * weight * factor_slope(heads.nugget) * NUGGET;

        site.share(tile);
        const float *own = reinterpret_cast<const float *>(&site);
        float pulls[11];
#pragma unroll
        for (int i = 0; i < 11; i++) pulls[i] = -adjoint / site.to_cell * own[i];
#pragma unroll 1
        for (int k = 0; k < K; k++) {
            Site other;
            float *theirs = reinterpret_cast<float *>(&other);
            load_quads<16>(theirs, tile.rows[k]);
            const float both =
                adjoint * __shfl_sync(ALL_LANES, weight, k) + weight * __shfl_sync(ALL_LANES, adjoint, k);
            const float tension = __fdividef(both, site.between(other));
#pragma unroll
            for (int i = 0; i < 11; i++) pulls[i] = fmaf(tension, own[i] - theirs[i], pulls[i]);
        }
#pragma unroll
        for (int a = 0; a < 6; a++) d.mix[a] = inner<5>(edge.vectors[a], pulls + 3);
        for (int a = 0; a < 3; a++) d.extra[a] = pulls[8 + a];
#pragma unroll
        for (int k = 0; k < 5; k++)
            d.cell[k] = 0.5f * factor_slope(heads.cell[k]) * warp_sum(form(prior_metric(cell, k), pulls, site.offset));
        return d;
    }
};
