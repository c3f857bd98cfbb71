// Checks every decoded value, and codes what the plane cannot give. Mirrors src/codec/cpu/detail.rs.
#include "codec/cells.cuh"
#include "codec/coder.cuh"

constexpr double SQUARE_UNITS = 0x1p40;

enum Kind : unsigned { KEEP, OFFSET, AS_ABOVE, AS_BEHIND, AS_LEFT, WHOLE, NEGATED };

template <class T>
__device__ bool is_rejected(const Mapping &mapping, T decoded, T original, unsigned cell_class) {
    return cell_class >= SPECIAL ? bits_of(decoded) != bits_of(original) : !mapping.accepts(decoded, original);
}

// One lane's errors. They are summed as integers, so that their order does not matter.
struct Errors {
    double largest = 0;
    unsigned long long squares = 0;
    unsigned cells = 0;

    __device__ void add(double decoded, double original, double bound) {
        double error = fabs(decoded - original), share = error > 0 ? error / bound : 0;
        largest = fmax(largest, error), squares += __double2ull_ru(share * share * SQUARE_UNITS), cells++;
    }

    __device__ void report(Packed &packed) {
        for (int distance = LANES / 2; distance; distance /= 2) {
            largest = fmax(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
            squares += __shfl_xor_sync(ALL_LANES, squares, distance),
                cells += __shfl_xor_sync(ALL_LANES, cells, distance);
        }
        if (lane_index() > 0) return;
        atomicMax(&packed.max_error_bits, bits_of(largest));
        atomicAdd(&packed.squares, squares), atomicAdd(&packed.unmasked, cells);
    }
};

// Flags the rows that need a detail, a block for each tile, and measures the others.
template <class T>
__device__ void check_tile(const Job &job, unsigned measuring) {
    const Mapping &mapping = job.pass.mapping;
    const TileCells<T> source(job.pass.cells, job.tile);
    const TilePlaces places(job);
    const bool inside = lane_index() < job.tile.size[2];
    Errors errors;
    auto fetch = [&](int z, int y, int row) { return Compared<T>{source.read(z, y), places[row]}; };
    for_each_row(job.tile, fetch, [&](int, int, int row, Compared<T> cell) {
        T decoded = mapping.value<T>(cell.placed.place, cell.placed.cell_class);
        if (__any_sync(ALL_LANES, inside && is_rejected(mapping, decoded, cell.original, cell.placed.cell_class))) {
            if (lane_index() == 0) atomicOr(&job.work.cursors[job.slot].flagged[row / 32], 1u << row % 32);
        } else if (measuring && source.has(row) && cell.placed.cell_class < SPECIAL) {
            errors.add(decoded, cell.original, mapping.bound);
        }
    });
    if (measuring) errors.report(job.work.packed[job.slot]);
}
TYPED_KERNEL(check, THREADS, check_tile)

// A cell after its detail.
struct Detailed {
    unsigned kind;
    uint64_t bits;
};

template <class T>
__device__ T offset_value(const Mapping &mapping, T decoded, double units, double unit) {
    return T(clamp(fma(units, unit, double(decoded)), mapping.min, mapping.max));
}

// `same_above` and `same_behind` say whether that neighbour has a detail, and the same place in the plane.
template <class T, class Coder>
__device__ Detailed code_row(Coder &coder, const Mapping &mapping, bool inside, Compared<T> cell, Detailed above,
                             Detailed behind, bool same_above, bool same_behind) {
    constexpr unsigned LONGEST = sizeof(T) == 4 ? 23 : 48;
    const int x = lane_index();
    const bool masked = cell.placed.cell_class >= ZERO;
    const T decoded = mapping.value<T>(cell.placed.place, cell.placed.cell_class);
    const uint64_t negated = bits_of(decoded) ^ uint64_t(1) << (8 * sizeof(T) - 1);
    const auto [unit, span] = mapping.detail_unit(decoded);
    const unsigned length = masked ? 0 : max(exponent_of(span), 0);
    const bool same_left = __shfl_up_sync(ALL_LANES, cell.placed.place, 1) == cell.placed.place && x > 0;
    const bool repeats = above.kind >= AS_ABOVE && above.kind <= AS_LEFT;

    unsigned kind = KEEP;
    uint64_t number = 0;
    if constexpr (Coder::ENCODING) {
        double offset = rint((double(cell.original) - double(decoded)) / unit);
        T moved = offset_value(mapping, decoded, offset, unit);
        bool is_short =
            !masked && length <= LONGEST && fabs(offset) <= span + 2 && mapping.accepts(moved, cell.original);
        uint64_t result = bits_of(is_short ? moved : cell.original), left = __shfl_up_sync(ALL_LANES, result, 1);
        unsigned wanted =
            __ballot_sync(ALL_LANES, inside && is_rejected(mapping, decoded, cell.original, cell.placed.cell_class));
        if (wanted >> x & 1) {
            bool worth = length > 2 || !is_short;
            kind = worth && same_above && above.bits == result                     ? AS_ABOVE
                   : worth && same_behind && behind.bits == result                 ? AS_BEHIND
                   : worth && same_left && wanted >> (x - 1) & 1 && left == result ? AS_LEFT
                   : is_short                                                      ? OFFSET
                   : result == negated                                             ? NEGATED
                                                                                   : WHOLE;
            int64_t units = offset;
            number = kind == OFFSET ? max(uint64_t(units << 1 ^ units >> 63), uint64_t(1)) - 1 : result;
        }
    }
    unsigned index = 16 * min(length, 3u) + 8 * repeats + 4 * same_above + 2 * same_behind + same_left;
    kind = coder.numbers(inside ? context_at(DETAIL_KIND, index) : IDLE, kind);
    unsigned raw = kind == OFFSET ? min(max(length, 2u) - 2, 48u) : kind == WHOLE ? 8 * sizeof(T) : 0;
    index = 4 * min(length, 2u) + (bits_of(span) >> 50 & 3);
    uint64_t high = coder.numbers(kind == OFFSET ? context_at(DETAIL_OFFSET, index) : IDLE, number >> (raw & 63));
    uint64_t low = code_bits(coder, raw, number), code = (high << (raw & 63) | low) + 1;

    uint64_t bits = bits_of(decoded);
    if (kind == OFFSET)
        bits = bits_of(offset_value(mapping, decoded, double(int64_t(code >> 1) ^ -int64_t(code & 1)), unit));
    if (kind == AS_ABOVE && above.kind != KEEP) bits = above.bits;
    if (kind == AS_BEHIND && behind.kind != KEEP) bits = behind.bits;
    if (kind == WHOLE) bits = low;
    if (kind == NEGATED) bits = negated;
    unsigned own = (__ballot_sync(ALL_LANES, kind != AS_LEFT) | 1) & (2 * lanes_below() + 1);
    return {kind, __shfl_sync(ALL_LANES, bits, 31 - __clz(own))};
}

template <class T, class Coder>
__device__ void code_details(const Job &job, bool measuring, uint64_t (*recent_bits)[LANES],
                             uint8_t (*recent_kinds)[LANES]) {
    const int x = lane_index(), rows = job.tile.rows(), height = job.tile.size[1];
    const unsigned flagged = job.work.cursors[job.slot].flagged[x];
    if (Coder::ENCODING ? !__any_sync(ALL_LANES, flagged) : !job.tile.coding.has_detail) return;
    const TileCells<T> cells(job.pass.cells, job.tile);
    const TilePlaces places(job);
    Coder coder(job);
    Errors errors;
    // The flags of this group of rows and the one before, which together reach a plane back.
    uint64_t flags = 0;
    for (int first = 0; first < rows; first += LANES) {
        unsigned flag = coder.numbers(first + x < rows ? context_at(DETAIL_ROW, 0) : IDLE,
                                      __shfl_sync(ALL_LANES, flagged, first / LANES) >> x & 1);
        flags = flags >> 32 | uint64_t(__ballot_sync(ALL_LANES, flag)) << 32;
        for (unsigned left = flags >> 32; left; left &= left - 1) {
            const int row = first + __ffs(left) - 1, z = row / height, y = row % height;
            Compared<T> cell{Coder::ENCODING ? cells.read(z, y) : T(0), places[row]};
            auto earlier = [&](bool exists, int back, int slot) {
                bool held = exists && flags >> (32 + row - first - back) & 1;
                return held ? Detailed{recent_kinds[slot][x], recent_bits[slot][x]} : Detailed{KEEP, 0};
            };
            Detailed above = earlier(y > 0, 1, (y + LANES - 1) % LANES), behind = earlier(z > 0, height, y % LANES);
            bool same_above = above.kind != KEEP && places[row - 1].place == cell.placed.place;
            bool same_behind = behind.kind != KEEP && places[row - height].place == cell.placed.place;
            Detailed own =
                code_row(coder, job.pass.mapping, x < job.tile.size[2], cell, above, behind, same_above, same_behind);
            recent_kinds[y % LANES][x] = min(own.kind, 255u), recent_bits[y % LANES][x] = own.bits;
            if (!Coder::ENCODING) cells.write(z, y, with_bits<T>(own.bits));
            if (measuring && cells.has(row) && cell.placed.cell_class < SPECIAL)
                errors.add(with_bits<T>(own.bits), cell.original, job.pass.mapping.bound);
        }
    }
    if (measuring) errors.report(job.work.packed[job.slot]);
    if (Coder::ENCODING && x == 0) job.work.packed[job.slot].has_detail = 1;
}

// The last plane's rows, by y; a strip needs only its last row.
__shared__ uint64_t last_bits[LANES][LANES];
__shared__ uint8_t last_kinds[LANES][LANES];

template <class T>
__device__ void details_of_tile(const Job &job, unsigned measuring) {
    if (job.work.room.encoding) return code_details<T, Writer>(job, measuring, last_bits, last_kinds);
    code_details<T, Reader>(job, false, last_bits, last_kinds);
}
TYPED_KERNEL(detail, LANES, details_of_tile)
