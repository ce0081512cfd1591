// The two products that dense kernels are made of, over "lines": the contiguous runs of a block,
// which are its rows or its columns. Row-major scores are `dots` and the gradient is `combine`;
// for column-major data it is the other way round.
//
// A group of lines is read together. Its lines lie far apart, because hardware prefetchers move
// several long streams faster than one, and lose their way among short, adjacent ones.
#pragma once

#include "simd.hpp"

namespace gdfast {
namespace {

// A block is read twice: from memory for the scores, then from cache for the gradient.
enum class Visit { first, second };

// Calls visit(j, line) for each vector of a group, where line(r) reads line first + r * spacing.
template <int group, class Lines, class Visitor>
GDFAST_INLINE void walk(const Lines& lines, Index first, Index spacing, Visitor visit) {
    using Cell = typename Lines::Cell;
    constexpr Index size = sizeof(Cell), per_cache_line = cache_line / size;
    constexpr int prefetched = Lines::prefetched(group);
    const Cell* at[group];
    std::uintptr_t ahead[group] = {};
    GDFAST_UNROLL
    for (int r = 0; r < group; ++r) {
        at[r] = lines.at(first + r * spacing);
        if (r < prefetched) ahead[r] = lines.template ahead<group>(first, r, spacing);
    }
    const auto fetch_ahead = [&](Index j) {
        GDFAST_UNROLL
        for (int r = 0; r < prefetched; ++r)
            prefetch(ahead[r] + static_cast<std::uintptr_t>(j * size));
    };
    const auto visit_whole = [&](Index j) {
        visit(j, [&](int r) { return lines.read(load(at[r] + j), first + r * spacing, j); });
    };
    const Index length = lines.length;
    Index j = 0;
    if constexpr (prefetched > 0) {
        for (; j + per_cache_line <= length; j += per_cache_line) {
            fetch_ahead(j);
            GDFAST_UNROLL
            for (Index within = 0; within < per_cache_line; within += lanes)
                visit_whole(j + within);
        }
        fetch_ahead(length - 1);
        if (j < length) fetch_ahead(j);
    }
    for (; j + lanes <= length; j += lanes) visit_whole(j);
    if (j == length) return;
    visit(j, [&](int r) {
        const Vector cells = lines.read(load_first(at[r] + j, length - j), first + r * spacing, j);
        if constexpr (!Lines::shifts_padding) return cells;
        return lane_numbers() < static_cast<double>(length - j) ? cells : Vector{};
    });
}

template <int group_, int targets_>
struct Tile {
    static constexpr int group = group_, targets = targets_;
};

// Covers lines x targets with tiles that fit the registers: visit(tile, first, spacing, target).
template <int most_targets, class Lines, class Visitor>
GDFAST_INLINE void for_tiles(const Lines& lines, Index targets, Visitor visit) {
    Index done = 0;
    if constexpr (Lines::tall_groups) {
        for (; targets == 1 && done + 8 <= lines.count; done += 8) visit(Tile<8, 1>{}, done, 1, 0);
    }
    const Index groups = (lines.count - done) / 4;
    const Index spacing = Lines::adjacent_in_memory ? groups : 1;
    for (Index g = 0; g < groups; ++g) {
        const Index first = Lines::adjacent_in_memory ? g : done + 4 * g;
        Index c = 0;
        if constexpr (Lines::tiled && most_targets >= 3) {
            for (; targets - c >= 3 && targets - c != 4; c += 3)
                visit(Tile<4, 3>{}, first, spacing, c);
        }
        if constexpr (Lines::tiled) {
            for (; targets - c >= 2; c += 2) visit(Tile<4, 2>{}, first, spacing, c);
        }
        for (; c < targets; ++c) visit(Tile<4, 1>{}, first, spacing, c);
    }
    for (Index i = done + 4 * groups; i < lines.count; ++i) {
        for (Index c = 0; c < targets; ++c) visit(Tile<1, 1>{}, i, 1, c);
    }
}

// out[c][i] = line i . vectors[c], or with `add`, +=
template <bool add, class Lines>
GDFAST_INLINE void dots(const Lines lines, const Panel vectors, const Panel out) {
    for_tiles<3>(lines, vectors.count,
                 [&](auto tile, Index first, Index spacing, Index target) GDFAST_LAMBDA {
                     constexpr int group = tile.group, targets = tile.targets;
                     const double* vector = vectors.values + target * vectors.stride;
                     const auto put = [&](int c, int r, double dot) {
                         double& to = out.values[(target + c) * out.stride + first + r * spacing];
                         to = add ? to + dot : dot;
                     };
                     if constexpr (group == 1) {
                         // Rotating through four sums hides the latency of the additions.
                         Vector a{}, b{}, c{}, d{};
                         walk<1>(lines, first, spacing, [&](Index j, auto line) GDFAST_LAMBDA {
                             const Vector next = a + line(0) * load(vector + j);
                             a = b, b = c, c = d, d = next;
                         });
                         put(0, 0, sum((a + b) + (c + d)));
                     } else {
                         Vector sums[targets][group] = {};
                         walk<group>(lines, first, spacing, [&](Index j, auto line) GDFAST_LAMBDA {
                             Vector other[targets];
                             GDFAST_UNROLL
                             for (int c = 0; c < targets; ++c)
                                 other[c] = load(vector + c * vectors.stride + j);
                             GDFAST_UNROLL
                             for (int r = 0; r < group; ++r) {
                                 const Vector cells = line(r);
                                 GDFAST_UNROLL
                                 for (int c = 0; c < targets; ++c) sums[c][r] += cells * other[c];
                             }
                         });
                         GDFAST_UNROLL
                         for (int c = 0; c < targets; ++c) {
                             GDFAST_UNROLL
                             for (int r = 0; r < group; r += 4) {
                                 double totals[4];
                                 store_sums(totals, sums[c][r], sums[c][r + 1], sums[c][r + 2],
                                            sums[c][r + 3]);
                                 GDFAST_UNROLL
                                 for (int k = 0; k < 4; ++k) put(c, r + k, totals[k]);
                             }
                         }
                     }
                 });
}

// out[c] += factors[c][i] * line i, for every i
template <class Lines>
GDFAST_INLINE void combine(const Lines lines, const Panel factors, const Panel out) {
    for_tiles<3>(
        lines, out.count, [&](auto tile, Index first, Index spacing, Index target) GDFAST_LAMBDA {
            constexpr int group = tile.group, targets = tile.targets;
            double* to = out.values + target * out.stride;
            Vector factor[targets][group];
            GDFAST_UNROLL
            for (int c = 0; c < targets; ++c) {
                const double* given = factors.values + (target + c) * factors.stride + first;
                GDFAST_UNROLL
                for (int r = 0; r < group; ++r) factor[c][r] = broadcast(given[r * spacing]);
            }
            walk<group>(lines, first, spacing, [&](Index j, auto line) GDFAST_LAMBDA {
                Vector sums[targets];
                GDFAST_UNROLL
                for (int c = 0; c < targets; ++c) sums[c] = load(to + c * out.stride + j);
                GDFAST_UNROLL
                for (int r = 0; r < group; ++r) {
                    const Vector cells = line(r);
                    GDFAST_UNROLL
                    for (int c = 0; c < targets; ++c) sums[c] += factor[c][r] * cells;
                }
                GDFAST_UNROLL
                for (int c = 0; c < targets; ++c) store(to + c * out.stride + j, sums[c]);
            });
        });
}

}  // namespace
}  // namespace gdfast
