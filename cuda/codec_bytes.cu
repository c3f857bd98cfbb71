// Turns records into bytes, and moves and checksums bytes.
#include "codec/coder.cuh"

// Mirrors `ways_log2` in src/codec/backend.rs.
__device__ unsigned choose_ways_log2(unsigned bits, unsigned rows, unsigned max_turns) {
    return min(31 - __clz(max(max(bits / 3200, rows * LANES / max_turns), 1u)), 5);
}

// A warp encodes a tile's records from last to first, and writes its words over those that it has read.
extern "C" __global__ void __launch_bounds__(LANES)
    pack(const __grid_constant__ Work work, unsigned tiles, unsigned max_turns) {
    constexpr int AHEAD = 4;
    const Cursor &cursor = work.cursors[blockIdx.x];
    const int rows = cursor.position, lane = lane_index();
    if (lane == 0 && rows > work.room.records) atomicMax(&work.packed[tiles].bytes, rows);
    if (cursor.weight == 0 || rows > work.room.records) return;
    const unsigned ways_log2 = choose_ways_log2(cursor.weight, rows, max_turns), ways = 1u << ways_log2;
    const unsigned *records = work.records_of(blockIdx.x) + lane;
    uint16_t *const end = reinterpret_cast<uint16_t *>(work.records_of(blockIdx.x + 1)), *words = end;
    unsigned state = LOWEST_STATE;
    auto spill = [&](bool full) {
        unsigned who = __ballot_sync(ALL_LANES, full);
        words -= __popc(who);
        if (full) words[__popc(who & lanes_below())] = state, state >>= 16;
    };
    auto fetch = [&](int row) { return row >= 0 ? records[row * LANES] : IDLE; };
    unsigned fetched[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; i++) fetched[i] = fetch(rows - 1 - i);
    for (int last = rows - 1; last >= 0; last -= AHEAD) {
        unsigned current[AHEAD], symbols[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            current[i] = fetched[i], fetched[i] = fetch(last - AHEAD - i);
            symbols[i] = __ldg(work.symbols + (current[i] >> TOKEN_SHIFT));
        }
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const unsigned raw = raw_count(current[i]), frequency = symbols[i] >> 16,
                           has_raw = __ballot_sync(ALL_LANES, raw);
            // The quotient is below 2^17, so a float that is rounded down misses it by at most one.
            const float reciprocal = __fdividef(0.999999f, frequency);
            for (unsigned waiting = __ballot_sync(ALL_LANES, current[i]); waiting;) {
                const unsigned start = (31 - __clz(waiting)) & -ways, group = ALL_LANES >> (LANES - ways) << start;
                const bool turn = group >> lane & 1;
                if (has_raw & group) {
                    spill(turn && state >> 16 >> (16 - raw));
                    if (turn) state = state << raw | low_bits(current[i], COUNT_SHIFT);
                }
                spill(turn && state >> (32 - PRECISION) >= frequency);
                unsigned quotient = __uint2float_rz(state) * reciprocal;
                quotient += state - quotient * frequency >= frequency;
                state += quotient * ((1u << PRECISION) - frequency) + (symbols[i] & 0xffff);
                state = __shfl_sync(ALL_LANES, state, start | (lane & (ways - 1)));
                waiting &= ~group;
            }
        }
    }
    words -= 2 * ways;
    if (lane < ways) words[2 * lane] = state, words[2 * lane + 1] = state >> 16;
    if (lane > 0) return;
    Packed &packed = work.packed[blockIdx.x];
    packed.handle = uint64_t(words), packed.bytes = 2 * (end - words), packed.ways_log2 = ways_log2;
}

// A CRC-32 is a polynomial modulo this one, with the highest bit for x^0.
constexpr unsigned POLYNOMIAL = 0xedb88320, ONE = 1u << 31;

__host__ __device__ constexpr unsigned multiply(unsigned a, unsigned b) {
    unsigned product = 0;
    for (int bit = 31; bit >= 0; bit--) {
        product ^= a >> bit & 1 ? b : 0;
        b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
    }
    return product;
}

struct Powers {
    // What moves a remainder on by 2^k words, and by 1 + k words.
    unsigned doubling[LANES] = {}, counting[LANES] = {};
    // Each byte of a remainder, moved on by 32 words.
    unsigned row[4][256] = {};

    constexpr Powers() {
        for (int k = 0; k < LANES; k++) {
            doubling[k] = k ? multiply(doubling[k - 1], doubling[k - 1]) : ONE >> 16;
            counting[k] = multiply(k ? counting[k - 1] : ONE, ONE >> 16);
        }
        for (int byte = 0; byte < 4; byte++) {
            for (unsigned bit = 1; bit < 256; bit *= 2) {
                unsigned moved = multiply(bit << 8 * byte, doubling[5]);
                for (unsigned lower = 0; lower < bit; lower++) row[byte][bit + lower] = row[byte][lower] ^ moved;
            }
        }
    }
};

__device__ const Powers POWERS;

// A run of words, which is `after` words from the end of a group that has one checksum.
struct Piece {
    const uint16_t *from;
    uint16_t *to;
    uint64_t after;
    unsigned words, group, starts_group, unused;
};

// A warp copies a piece, if it has somewhere to go, and adds its share to its group's checksum, if that is wanted.
extern "C" __global__ void __launch_bounds__(THREADS) carry(const Piece *pieces, unsigned count, unsigned *checksums) {
    const unsigned index = blockIdx.x * WARPS + warp_index(), lane = lane_index();
    if (index >= count) return;
    const Piece piece = pieces[index];
    unsigned remainder = 0;
#pragma unroll 4
    for (unsigned i = lane; i < piece.words; i += LANES) {
        const unsigned word = __ldg(piece.from + i);
        if (piece.to) piece.to[i] = word;
        const auto &row = POWERS.row;
        if (checksums)
            remainder = row[0][remainder & 255] ^ row[1][remainder >> 8 & 255] ^ row[2][remainder >> 16 & 255] ^
                        row[3][remainder >> 24];
        remainder ^= i == 0 && piece.starts_group ? ~word : word;
    }
    if (!checksums) return;
    remainder = __reduce_xor_sync(ALL_LANES, multiply(remainder, POWERS.counting[(piece.words - 1 - lane) % LANES]));
    // The powers of x repeat after 2^32 - 1 of them.
    unsigned onward = piece.after % 0xffffffff >> lane & 1 ? POWERS.doubling[lane] : ONE;
    for (int distance = LANES / 2; distance; distance /= 2)
        onward = multiply(onward, __shfl_xor_sync(ALL_LANES, onward, distance));
    if (lane == 0) atomicXor(checksums + piece.group, multiply(remainder, onward));
}
