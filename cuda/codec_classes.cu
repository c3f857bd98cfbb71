// Codes each cell's class, a warp for each tile. Mirrors src/codec/cpu/classes.rs.
#include "codec/cells.cuh"
#include "codec/coder.cuh"

template <class T, class Coder>
__device__ void code_classes(const Job &job) {
    const Tile tile = job.tile;
    const Mapping &mapping = job.pass.mapping;
    const TileCells<T> source(job.pass.cells, tile);
    const int x = lane_index(), height = tile.size[1], width = tile.size[2];
    const unsigned start = tile.coding.cell_class;
    uint8_t *classes = job.classes() + x;
    float *values = job.values() + x;
    Coder coder(job);
    unsigned other = mapping.second_class(start), above = start, earlier_above = start, behind_above = start;
    for (int z = 0, row = 0; z < tile.size[0]; z++) {
        for (int y = 0; y < height; y++, row++) {
            // The plane still holds the classes of the last component from this row on.
            unsigned earlier = tile.follows_mixed ? classes[row * LANES] : start;
            unsigned behind = z > 0 ? classes[(row - height) * LANES] : y > 0 ? above : start;
            if (y == 0) above = behind, earlier_above = z > 0 ? earlier : start;
            if (y == 0 || z == 0) behind_above = behind;
            unsigned left = __shfl_sync(ALL_LANES, above, max(x - 1, 0)),
                     right = __shfl_sync(ALL_LANES, above, min(x + 1, width - 1));
            unsigned clues = (left != above) << 5 | (right != above) << 4 | (above != ORDINARY) << 3 |
                             (behind != above) << 2 | (behind != behind_above) << 1 | (earlier != earlier_above);
            unsigned now = Coder::ENCODING ? mapping.class_of(source.read(z, y)) : 0;
            unsigned symbol = coder.numbers(x < width ? context_at(CLASS, clues) : IDLE, now == above   ? 0
                                                                                         : now == other ? 1
                                                                                                        : 2 + now);
            now = symbol == 0 ? above : symbol == 1 ? other : min(symbol - 2, unsigned(OTHER_SPECIAL));
            if (now != above) other = above;
            above = now, earlier_above = earlier, behind_above = behind, classes[row * LANES] = now;
            bool masked = x < width && now >= ZERO;
            if (tile.coding.mode != CONSTANT && (masked || !Coder::ENCODING)) values[row * LANES] = masked ? NAN : 0;
        }
    }
}

template <class T>
__device__ void classes_of_tile(const Job &job, unsigned) {
    if (job.tile.coding.mixed) job.work.room.encoding ? code_classes<T, Writer>(job) : code_classes<T, Reader>(job);
}
TYPED_KERNEL(classes, LANES, classes_of_tile)
