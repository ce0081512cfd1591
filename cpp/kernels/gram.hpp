// The Gram matrix of a packed block, in tiles that stay in registers.
#pragma once

#include "simd.hpp"

namespace gdfast {
namespace {

constexpr int tile_rows = 4;

template <int vectors>
GDFAST_INLINE void add_gram_tile(const Panel& packed, const Panel& gram, Index top, Index left) {
    Vector sums[tile_rows][vectors] = {};
    const double* row = packed.values;
    for (Index i = 0; i < packed.count; ++i, row += packed.stride) {
        Vector cells[vectors];
        GDFAST_UNROLL
        for (int v = 0; v < vectors; ++v) cells[v] = load(row + left + v * lanes);
        GDFAST_UNROLL
        for (int r = 0; r < tile_rows; ++r) {
            const Vector factor = broadcast(row[top + r]);
            GDFAST_UNROLL
            for (int v = 0; v < vectors; ++v) sums[r][v] += factor * cells[v];
        }
    }
    GDFAST_UNROLL
    for (int r = 0; r < tile_rows; ++r) {
        GDFAST_UNROLL
        for (int v = 0; v < vectors; ++v) {
            double* to = gram.values + (top + r) * gram.stride + left + v * lanes;
            store(to, load(to) + sums[r][v]);
        }
    }
}

// `gram` has `count` rows in use and room for `stride`.
void add_gram(const Panel& packed_rows, const Panel& sums) {
    const Panel packed = packed_rows, gram = sums;
    for (Index top = 0; top < gram.count; top += tile_rows) {
        for (Index left = top - top % lanes; left < gram.count;) {
            const Index vectors = (gram.count - left + lanes - 1) / lanes;
            if (vectors >= 3 && vectors != 4) {
                add_gram_tile<3>(packed, gram, top, left);
                left += 3 * lanes;
            } else if (vectors >= 2) {
                add_gram_tile<2>(packed, gram, top, left);
                left += 2 * lanes;
            } else {
                add_gram_tile<1>(packed, gram, top, left);
                left += lanes;
            }
        }
    }
}

}  // namespace
}  // namespace gdfast
