// A warp finds a cell's 32 nearest known points in the tree of src/reconstruct/tree.rs.
#pragma once
#include "../common.cuh"

constexpr int TREE_HEIGHT = 5;

struct Group {
    int low[3][32], high[3][32], child[32];
};

// The lanes hold the nearest points so far, in order, each as its squared distance above its number.
struct Nearest {
    const Group *groups;
    int cell[3];
    uint64_t mine = ~0ull, last = ~0ull;

    __device__ __forceinline__ void offer(uint64_t key) {
        for (unsigned nearer = __ballot_sync(ALL_LANES, key < last); nearer;) {
            const uint64_t next = __shfl_sync(ALL_LANES, key, __ffs(nearer) - 1);
            const uint64_t before = __shfl_up_sync(ALL_LANES, mine, 1);
            if (next < mine) mine = lane_index() > 0 && next < before ? before : next;
            nearer &= nearer - 1;
        }
        last = __shfl_sync(ALL_LANES, mine, 31);
    }

    // Visits the nearest child first, so that the rest are soon out of reach.
    template <int HEIGHT>
    __device__ __forceinline__ void visit(int index) {
        const Group &group = groups[index];
        const int lane = lane_index(), child = group.child[lane];
        unsigned square = 0;
        for (int axis = 0; axis < 3; axis++) {
            const int low = group.low[axis][lane];
            const int gap =
                HEIGHT ? max(max(low - cell[axis], cell[axis] - group.high[axis][lane]), 0) : low - cell[axis];
            square += gap * gap;
        }
        if constexpr (HEIGHT == 0) {
            offer(child < 0 ? ~0ull : uint64_t(square) << 32 | child);
        } else {
            if (child < 0) square = ~0u;
            for (;;) {
                const unsigned least = __reduce_min_sync(ALL_LANES, square);
                if (least == ~0u || least > last >> 32) break;
                const int place = __ffs(__ballot_sync(ALL_LANES, square == least)) - 1;
                if (lane == place) square = ~0u;
                visit<HEIGHT - 1>(__shfl_sync(ALL_LANES, child, place));
            }
        }
    }
};

__device__ __forceinline__ unsigned nearest_point(const Group *groups, const int (&cell)[3]) {
    Nearest search{groups, {cell[0], cell[1], cell[2]}};
    search.visit<TREE_HEIGHT>(0);
    return unsigned(search.mine);
}
