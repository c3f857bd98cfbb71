// Strided copies: `Transfer` in src/device/processor.rs.
#include "view.cuh"

template <class T>
struct Transfer {
    View<T> from, to;
    int64_t shape[3], components, negated;
};

template <class T>
__device__ void transfer(const Transfer<T> &t) {
    for_each_cell(t.shape, [&](Cell cell) {
#pragma unroll
        for (int c = 0; c < 5; c++) {
            if (c >= t.components) break;
            const T value = t.from.at(c, cell);
            t.to.at(c, cell) = t.negated >> c & 1 ? -value : value;
        }
    });
}
KERNELS(transfer, Transfer)
