// Reading and writing chosen cells of the caller's fields: src/reconstruct/access.rs.
#include "sparse.cuh"

struct Move {
    Components group;
    const unsigned *cells;
    Values<double, 5> *values;
    unsigned step, write;

    __device__ void at(size_t index) const {
        if (write)
            group.write(cells[index], values[index * step]);
        else
            values[index * step] = group.read(cells[index]);
    }
};
TASK(move_cells, Move)

struct Mark {
    Components group;
    uint8_t *marks;

    __device__ void at(size_t cell) const {
        const Values<double, 5> values = group.read(cell);
        uint8_t mark = marks[cell];
#pragma unroll
        for (int c = 0; c < 5; c++) mark |= c >= group.count ? 0 : isnan(values[c]) ? 1 : 2;
        marks[cell] = mark;
    }
};
TASK(mark_cells, Mark)
