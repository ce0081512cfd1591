// The products for rows of a few vectors, where loop overhead would cost more than the arithmetic.
// The weights or the sums stay in registers for the whole block.
#pragma once

#include "lines.hpp"

namespace gdfast {
namespace {

constexpr int most_narrow_vectors = 4;

template <int vectors, class Lines>
GDFAST_INLINE Vector narrow_cells(const Lines& lines, Index i, int v) {
    const auto* from = lines.at(i) + v * lanes;
    const Vector cells = v + 1 < vectors ? load(from) : load_first(from, lines.length - v * lanes);
    return lines.read(cells, i, v * lanes);
}

// Prefetches for `rows` rows. Rows in order form one stream, of which each visit fetches half.
template <int vectors, int rows, class Lines>
GDFAST_INLINE void narrow_prefetch(const Lines& lines, Index i) {
    constexpr Index size = sizeof(typename Lines::Cell), most_bytes = vectors * lanes * size;
    if constexpr (Lines::picked) {
        if (lines.visit == Visit::second) return;
        GDFAST_UNROLL
        for (int r = 0; r < rows; ++r) {
            const std::uintptr_t row = lines.later_row(i + r);
            GDFAST_UNROLL
            for (std::uintptr_t byte = 0; byte < most_bytes; byte += cache_line)
                prefetch(row + byte);
            prefetch(row + static_cast<std::uintptr_t>(lines.length * size - 1));
        }
    } else {
        const Index half_rows = i + (lines.visit == Visit::second ? 3 : 2) * lines.count;
        const Index start = half_rows * lines.stride * (size / 2) + bytes_ahead;
        GDFAST_UNROLL
        for (Index byte = 0; byte < most_bytes * rows / 2; byte += cache_line) {
            prefetch(address_of(lines.base, start + byte));
        }
    }
}

template <int vectors, class Lines>
GDFAST_INLINE void narrow_dots(const Lines lines, const Panel coef, const Panel scores) {
    for (Index c = 0; c < coef.count; ++c) {
        double* z = scores.values + c * scores.stride;
        Vector weights[vectors];
        GDFAST_UNROLL
        for (int v = 0; v < vectors; ++v)
            weights[v] = load(coef.values + c * coef.stride + v * lanes);
        const auto products = [&](Index i) GDFAST_LAMBDA {
            Vector total = narrow_cells<vectors>(lines, i, 0) * weights[0];
            GDFAST_UNROLL
            for (int v = 1; v < vectors; ++v)
                total += narrow_cells<vectors>(lines, i, v) * weights[v];
            return total;
        };
        Index i = 0;
        for (; i + 4 <= lines.count; i += 4) {
            narrow_prefetch<vectors, 4>(lines, i);
            store_sums(z + i, products(i), products(i + 1), products(i + 2), products(i + 3));
        }
        for (; i < lines.count; ++i) {
            narrow_prefetch<vectors, 1>(lines, i);
            z[i] = sum(products(i));
        }
    }
}

template <int vectors, class Lines>
GDFAST_INLINE void narrow_combine(const Lines lines, const Panel factors, const Panel out) {
    constexpr int chains = vectors <= 2 ? 4 : 2;
    for (Index c = 0; c < out.count; ++c) {
        const double* factor = factors.values + c * factors.stride;
        Vector sums[chains][vectors] = {};
        const auto add_row = [&](Index i, int chain) GDFAST_LAMBDA {
            GDFAST_UNROLL
            for (int v = 0; v < vectors; ++v)
                sums[chain][v] += factor[i] * narrow_cells<vectors>(lines, i, v);
        };
        Index i = 0;
        for (; i + 4 <= lines.count; i += 4) {
            narrow_prefetch<vectors, 4>(lines, i);
            GDFAST_UNROLL
            for (int r = 0; r < 4; ++r) add_row(i + r, r % chains);
        }
        GDFAST_UNROLL
        for (int v = 0; v < vectors; ++v) {
            double* to = out.values + c * out.stride + v * lanes;
            Vector total = load(to);
            GDFAST_UNROLL
            for (int chain = 0; chain < chains; ++chain) total += sums[chain][v];
            for (Index rest = i; rest < lines.count; ++rest) {
                total += factor[rest] * narrow_cells<vectors>(lines, rest, v);
            }
            store(to, total);
        }
    }
}

}  // namespace
}  // namespace gdfast
