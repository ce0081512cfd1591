// An epoch's row order, computed for any position without storing a permutation; the twin of
// python/gdfast/_shuffle.py, which explains it.
#pragma once

#include "simd.hpp"

namespace gdfast {
namespace {

GDFAST_INLINE std::uint32_t scramble(std::uint32_t value, std::uint32_t key) {
    const std::uint32_t mixed = (value + key) * 0x9E3779B1u;
    return (mixed ^ (mixed >> 15)) * 0x85EBCA6Bu;
}

GDFAST_INLINE Index permute(const Shuffle& shuffle, Index position) {
    auto high = static_cast<std::uint32_t>(position >> shuffle.low_bits);
    auto low = static_cast<std::uint32_t>(position) & ((1u << shuffle.low_bits) - 1);
    GDFAST_UNROLL
    for (int round = 0; round < shuffle_rounds; round += 2) {
        const std::uint64_t noise = scramble(low, shuffle.keys[round]);
        high += static_cast<std::uint32_t>(noise * shuffle.high_count >> 32);
        high -= high >= shuffle.high_count ? shuffle.high_count : 0;
        low ^= scramble(high, shuffle.keys[round + 1]) >> (32 - shuffle.low_bits);
    }
    return static_cast<Index>(high) << shuffle.low_bits | low;
}

void shuffled_rows(const Shuffle& given, Index first, Index count, Index* rows) {
    Shuffle shuffle = given;
    for (Index i = 0; i < count; ++i) rows[i] = first + i;
    for (int sweeps = shuffle.rows < 256 ? 4 : 1; sweeps > 0; --sweeps) {
        // The rare walk back into range is kept out of the first loop, so that it vectorises.
        for (Index i = 0; i < count; ++i) rows[i] = permute(shuffle, rows[i]);
        for (Index i = 0; i < count; ++i) {
            while (rows[i] >= shuffle.rows) rows[i] = permute(shuffle, rows[i]);
        }
        for (std::uint32_t& key : shuffle.keys) key += 0x3C6EF372u;
    }
}

}  // namespace
}  // namespace gdfast
