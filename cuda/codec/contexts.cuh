// The row coder's contexts, and the record of one coded symbol. Mirrors src/codec/contexts.rs.
#pragma once
#include "exact.cuh"

constexpr unsigned TOKENS = 16, PRECISION = 15, MAX_RAW_BITS = 14;
constexpr unsigned CONTEXT_SHIFT = 22, TOKEN_SHIFT = 18, COUNT_SHIFT = 14;
constexpr unsigned IDLE = 0, LEVELS = 104, LEANING_LEVELS = 36, STAGE_ROWS = 24;

// The first context of each family.
enum Family : unsigned {
    ESCAPE = 1,
    CLASS = ESCAPE + 1,
    DETAIL_ROW = CLASS + 64,
    DETAIL_KIND = DETAIL_ROW + 1,
    DETAIL_OFFSET = DETAIL_KIND + 64,
    MISS = DETAIL_OFFSET + 12,
    LEANING_MISS = MISS + LEVELS,
    STAGE_ROW = LEANING_MISS + 4 * LEANING_LEVELS,
    STAGE_MISS = STAGE_ROW + STAGE_ROWS,
    EXTENT = STAGE_MISS + LEVELS,
    COEFFICIENT = EXTENT + 2,
    FIX_COUNT = COEFFICIENT + LEVELS,
    FIX_GAP = FIX_COUNT + 1,
    FIX_MOVE = FIX_GAP + LEVELS,
    CONTEXTS = FIX_MOVE + 1,
};

__device__ inline unsigned context_at(Family family, unsigned index, unsigned raw = 0) {
    return (family + index) << CONTEXT_SHIFT | raw << COUNT_SHIFT;
}

__device__ inline unsigned level_of(float scale) {
    return (__float_as_uint(fminf(fmaxf(scale + 0x1p-8f, 0x1p-8f), 262143.f)) >> 21) - (119 << 2);
}

__device__ inline unsigned context_at_level(Family family, unsigned level) {
    return context_at(family, level, min(max(level >> 2, 8u) - 8, MAX_RAW_BITS));
}

__device__ inline unsigned raw_count(unsigned record) { return record >> COUNT_SHIFT & 15; }
__device__ inline unsigned low_bits(unsigned value, unsigned count) { return value & ((1u << count) - 1); }
