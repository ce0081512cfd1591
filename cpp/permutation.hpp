// An epoch's row order, computed for any position without storing a permutation; the twin of
// python/gdfast/_backends/shuffle.py, which explains it.
#pragma once

namespace gdfast {

constexpr int shuffle_rounds = 6;

struct Shuffle {
    long long rows;
    unsigned low_bits, high_count;
    unsigned keys[shuffle_rounds];
};

namespace {

// SplitMix64's output function.
inline unsigned long long mix(unsigned long long value) {
    value += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
}

inline Shuffle unkeyed_shuffle(long long rows) {
    unsigned low_bits = 1;
    while (rows >> (2 * low_bits + 1)) ++low_bits;
    return {rows, low_bits, static_cast<unsigned>(((rows - 1) >> low_bits) + 1), {}};
}

inline void set_keys(Shuffle& shuffle, unsigned long long seed, long long epoch) {
    const unsigned long long stream = mix(mix(seed) + static_cast<unsigned long long>(epoch));
    for (unsigned round = 0; round < shuffle_rounds; ++round) {
        shuffle.keys[round] = static_cast<unsigned>(mix(stream + round) >> 32);
    }
}

inline unsigned scramble(unsigned value, unsigned key) {
    const unsigned mixed = (value + key) * 0x9E3779B1u;
    return (mixed ^ (mixed >> 15)) * 0x85EBCA6Bu;
}

// A result past the last row must be permuted again.
inline long long permute(const Shuffle& shuffle, long long position) {
    auto high = static_cast<unsigned>(position >> shuffle.low_bits);
    auto low = static_cast<unsigned>(position) & ((1u << shuffle.low_bits) - 1);
    for (int round = 0; round < shuffle_rounds; round += 2) {
        const unsigned long long noise = scramble(low, shuffle.keys[round]);
        high += static_cast<unsigned>(noise * shuffle.high_count >> 32);
        high -= high >= shuffle.high_count ? shuffle.high_count : 0;
        low ^= scramble(high, shuffle.keys[round + 1]) >> (32 - shuffle.low_bits);
    }
    return static_cast<long long>(high) << shuffle.low_bits | low;
}

// Halves of a few bits mix slowly, so the network is applied again with other keys.
inline int sweeps_of(const Shuffle& shuffle) { return shuffle.rows < 256 ? 4 : 1; }

inline void next_sweep(Shuffle& shuffle) {
    for (unsigned& key : shuffle.keys) key += 0x3C6EF372u;
}

}  // namespace
}  // namespace gdfast
