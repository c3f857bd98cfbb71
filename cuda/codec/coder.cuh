// The row coder, as a warp runs it inside a kernel. Mirrors src/codec/cpu/coder.rs.
//
// `Writer` and `Reader` have the same methods: each takes the values to encode and returns those encoded or
// decoded, so that one walk over a tile serves both directions. Every lane of the warp must call them.
#pragma once
#include "batch.cuh"
#include "contexts.cuh"

constexpr unsigned LOWEST_STATE = 1u << 16, LAST_TOKEN = TOKENS - 1;

// Collects records for `pack`. Rows that find no room are only counted, and the host runs the batch again.
class Writer {
    Cursor &cursor;
    unsigned *records, capacity, rows, weight = 0;

    __device__ void record(unsigned record) {
        if (rows < capacity) records[rows * LANES] = record;
        rows++;
        weight +=
            (low_bits(record, COUNT_SHIFT) ? raw_count(record) : 0) + (record & LAST_TOKEN << TOKEN_SHIFT ? 4 : 0);
    }

    __device__ void escape(unsigned rest) {
        do {
            unsigned token = rest ? min(31 - __clz(rest), LAST_TOKEN) : 0, raw = min(token, MAX_RAW_BITS);
            record(rest ? context_at(ESCAPE, 0, raw) | token << TOKEN_SHIFT | low_bits(rest, raw) : IDLE);
            rest = token == LAST_TOKEN ? rest >> raw : 0;
        } while (__any_sync(ALL_LANES, rest));
    }

public:
    static constexpr bool ENCODING = true;

    __device__ explicit Writer(const Job &job)
        : cursor(job.work.cursors[job.slot]),
          records(job.work.records_of(job.slot) + lane_index()),
          capacity(job.work.room.records),
          rows(cursor.position) {}

    __device__ ~Writer() {
        unsigned total = __reduce_add_sync(ALL_LANES, weight);
        if (lane_index() == 0) cursor.position = rows, cursor.weight += total;
    }

    __device__ unsigned numbers(unsigned context, unsigned value) {
        if (context == IDLE) value = 0;
        unsigned raw = raw_count(context), high = value >> raw;
        record(context | min(high, LAST_TOKEN) << TOKEN_SHIFT | low_bits(value, raw));
        if (__any_sync(ALL_LANES, high >= LAST_TOKEN)) escape(high >= LAST_TOKEN ? high - (LAST_TOKEN - 1) : 0);
        return value;
    }
};

class Reader {
    Cursor &cursor;
    const unsigned *symbols;
    const uint16_t *words;
    unsigned length, ways_log2, position;
    // Each lane holds the state of its way.
    unsigned state;
    // The 64 words from the last multiple of 32, and the 32 after them, which are fetched long before they are needed.
    unsigned window, ahead;

    __device__ unsigned word(unsigned index) const { return index < length ? words[index] : 0; }

    __device__ void refill(bool turn) {
        bool low = turn && state < LOWEST_STATE;
        unsigned who = __ballot_sync(ALL_LANES, low);
        if (!who) return;
        unsigned mine = position % LANES + __popc(who & lanes_below()), pair = __shfl_sync(ALL_LANES, window, mine);
        if (low) state = state << 16 | (mine < LANES ? pair & 0xffff : pair >> 16);
        unsigned next = position + __popc(who);
        if (next / LANES != position / LANES) {
            window = window >> 16 | ahead << 16;
            ahead = word(next / LANES * LANES + 2 * LANES + lane_index());
        }
        position = next;
    }

    // Returns `token << count | bits`. In an escape the token says how many bits follow.
    __device__ unsigned decode(unsigned context, bool escape) {
        const unsigned *table = symbols + (context >> TOKEN_SHIFT);
        unsigned first = __ldg(table), count = raw_count(context), value = 0, ways = 1u << ways_log2;
        unsigned waiting = __ballot_sync(ALL_LANES, context), has_raw = __ballot_sync(ALL_LANES, count);
        while (waiting) {
            unsigned start = (__ffs(waiting) - 1) & -ways, group = ALL_LANES >> (LANES - ways) << start;
            bool turn = group >> lane_index() & 1;
            if (turn) {
                unsigned slot = low_bits(state, PRECISION), symbol = first;
                if (slot >= symbol >> 16) {
#pragma unroll
                    for (unsigned half = TOKENS / 2; half; half /= 2) {
                        unsigned later = __ldg(table + value + half);
                        if ((later & 0xffff) <= slot) value += half, symbol = later;
                    }
                }
                state = (symbol >> 16) * (state >> PRECISION) + slot - (symbol & 0xffff);
            }
            refill(turn);
            if (has_raw & group) {
                unsigned raw = escape ? min(value, count) : count;
                if (turn) value = value << count | low_bits(state, raw), state >>= raw;
                refill(turn);
            }
            state = __shfl_sync(ALL_LANES, state, start | (lane_index() & (ways - 1)));
            waiting &= ~group;
        }
        return value;
    }

public:
    static constexpr bool ENCODING = false;

    __device__ explicit Reader(const Job &job)
        : cursor(job.work.cursors[job.slot]),
          symbols(job.work.symbols),
          words(job.tile.words),
          length(job.tile.coding.bytes / 2),
          ways_log2(job.tile.coding.ways_log2),
          position(cursor.position),
          state(cursor.states[lane_index()]) {
        if (position == 0) {
            unsigned way = low_bits(lane_index(), ways_log2);
            state = word(2 * way) | word(2 * way + 1) << 16, position = 2 << ways_log2;
        }
        unsigned first = position / LANES * LANES + lane_index();
        window = word(first) | word(first + LANES) << 16, ahead = word(first + 2 * LANES);
    }

    __device__ ~Reader() {
        __syncwarp();
        cursor.states[lane_index()] = state;
        if (lane_index() == 0) cursor.position = position;
    }

    __device__ unsigned numbers(unsigned context, unsigned) {
        if (length == 0) return 0;
        unsigned raw = raw_count(context), value = 0;
#pragma unroll 1
        for (unsigned round = 0; round < 4; round++) {
            unsigned part = decode(context, round > 0);
            bool more = part >> raw_count(context) == LAST_TOKEN;
            if (round == 0) {
                value = part;
            } else if (context != IDLE) {
                unsigned rest = low_bits(part, MAX_RAW_BITS) | (more ? 0 : 1u << (part >> MAX_RAW_BITS));
                value += ((rest << (round - 1) * MAX_RAW_BITS) - (round == 1)) << raw;
            }
            if (!__any_sync(ALL_LANES, more)) break;
            context = more ? context_at(ESCAPE, 0, MAX_RAW_BITS) : IDLE;
        }
        return value;
    }
};

// Codes one number, which every lane gets.
template <class Coder>
__device__ unsigned code_number(Coder &coder, unsigned context, unsigned value) {
    return __shfl_sync(ALL_LANES, coder.numbers(lane_index() == 0 ? context : IDLE, value), 0);
}

// Codes the low `count` bits of each lane's value as they are.
template <class Coder>
__device__ uint64_t code_bits(Coder &coder, unsigned count, uint64_t value) {
    uint64_t coded = 0;
    for (unsigned done = 0, most = __reduce_max_sync(ALL_LANES, count); done < most; done += MAX_RAW_BITS) {
        unsigned raw = min(max(count, done) - done, MAX_RAW_BITS);
        coded |= uint64_t(coder.numbers(raw << COUNT_SHIFT, low_bits(value >> done, raw))) << done;
    }
    return coded;
}
