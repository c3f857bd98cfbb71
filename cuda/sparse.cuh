// Up to five components of the caller's field: `Group` in src/reconstruct/access.rs.
#pragma once
#include "task.cuh"
#include "view.cuh"

struct Components {
    View<char> view;
    Block block;
    unsigned count, is_double;

    __device__ int64_t offset(unsigned cell) const {
        const Position at = block.position(cell);
        return view.offset({at[0], at[1], at[2]});
    }

    __device__ Values<double, 5> read(unsigned cell) const {
        const int64_t at = offset(cell);
        Values<double, 5> values = {};
#pragma unroll
        for (int c = 0; c < 5; c++) {
            if (c < count)
                values[c] = is_double ? ((double *)view.components[c])[at] : ((float *)view.components[c])[at];
        }
        return values;
    }

    __device__ void write(unsigned cell, const Values<double, 5> &values) const {
        const int64_t at = offset(cell);
#pragma unroll
        for (int c = 0; c < 5; c++) {
            if (c < count && is_double) ((double *)view.components[c])[at] = values[c];
            if (c < count && !is_double) ((float *)view.components[c])[at] = values[c];
        }
    }
};
