// A tile's cells in the caller's memory, a lane for each x. Mirrors `Run` in src/codec/cpu/cells.rs.
#pragma once
#include "batch.cuh"

template <class T>
class TileCells {
    const Cells &cells;
    const Tile &tile;
    // This lane's cell in the first row, if the memory holds the whole tile.
    T *first;
    int64_t plane_stride, row_stride;
    int height, width, lane, last_cell;
    bool whole;

    __device__ int64_t coordinate(int axis, int z, int y, int x) const {
        if (cells.line) return axis == 2 ? (tile.origin[1] + y) * LANES + x : 0;
        return tile.origin[axis] + (axis == 0 ? z : axis == 1 ? y : x);
    }

    // Null if the memory does not hold the cell.
    __device__ T *locate(int z, int y, int x) const {
        T *cell = static_cast<T *>(cells.address);
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            int64_t i = coordinate(axis, z, y, x);
            if (i < cells.start[axis] || i >= cells.end[axis] || i & ((1 << cells.shift) - 1)) return nullptr;
            cell += ((i - cells.start[axis]) >> cells.shift) * cells.strides[axis];
        }
        return cell;
    }

public:
    __device__ TileCells(const Cells &cells, const Tile &tile, int x = lane_index())
        : cells(cells),
          tile(tile),
          height(tile.size[1]),
          width(tile.size[2]),
          lane(min(x, width - 1)),
          last_cell(tile.cells - 1) {
        plane_stride = cells.strides[0], row_stride = cells.line ? LANES * cells.strides[2] : cells.strides[1];
        first = locate(0, 0, 0);
        whole = first && !cells.shift && locate(tile.size[0] - 1, height - 1, width - 1);
        first += lane * cells.strides[2];
    }

    // From a whole field. Lanes past the end of a row repeat its last value.
    __device__ T read(int z, int y) const {
        const T *cell = first + z * plane_stride + y * row_stride;
        if (!whole) cell -= max(y * width + lane - last_cell, 0) * cells.strides[2];
        return *cell;
    }

    // Whether this lane has a cell of the field in a row.
    __device__ bool has(int row) const { return lane_index() < width && row * width + lane <= last_cell; }

    __device__ void write(int z, int y, T value) const {
        if (lane_index() >= width) return;
        if (T *cell = whole ? first + z * plane_stride + y * row_stride : locate(z, y, lane)) *cell = value;
    }
};

// Shares a tile's rows among a block's warps, and calls `use(z, y, row, fetch(z, y, row))`.
// Several rows are fetched before any is used, to keep the memory busy.
template <class Fetch, class Use>
__device__ inline void for_each_row(const Tile &tile, Fetch fetch, Use use) {
    constexpr int AT_ONCE = 4;
    const int depth = tile.size[0], height = tile.size[1];
    for (int z = 0; z < depth; z++) {
        for (int first = AT_ONCE * warp_index(); first < height; first += AT_ONCE * WARPS) {
            decltype(fetch(0, 0, 0)) fetched[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                int y = min(first + i, height - 1);
                fetched[i] = fetch(z, y, z * height + y);
            }
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                if (first + i < height) use(z, first + i, z * height + first + i, fetched[i]);
            }
        }
    }
}

// A cell as its planes hold it.
struct Placed {
    float place;
    unsigned cell_class;
};

// Reads a tile's planes for this lane.
class TilePlaces {
    const float *places;
    const uint8_t *classes;
    unsigned only_class;

public:
    __device__ explicit TilePlaces(const Job &job, int x = lane_index())
        : places(job.values() + x),
          classes(job.tile.coding.mixed ? job.classes() + x : nullptr),
          only_class(job.tile.coding.cell_class) {}

    __device__ Placed operator[](int row) const {
        return {places[row * LANES], classes ? classes[row * LANES] : only_class};
    }
};

template <class T>
struct Compared {
    T original;
    Placed placed;
};
