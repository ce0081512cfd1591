// A dense block seen as lines, for products.hpp: where they are and what to prefetch.
#pragma once

#include "elementary.hpp"
#include "products.hpp"
#include "reading.hpp"

namespace gdfast {
namespace {

// Enough bytes in flight to cover the latency of memory.
constexpr Index bytes_ahead = 4096;

template <class CellType, Reading reading, bool picked_>
struct RowLines {
    using Cell = CellType;
    static constexpr bool picked = picked_, adjacent_in_memory = !picked, tall_groups = false;
    static constexpr bool tiled = reading != Reading::squared, shifts_padding = false;
    const Cell* base;
    const Index *picks, *upcoming;
    const double *shift, *scale;
    Index count, length, stride;
    Visit visit;

    RowLines(const Matrix& X, const Block& block, Visit which)
        : base(static_cast<const Cell*>(X.values) + (picked ? 0 : block.first * X.stride)),
          picks(block.picks),
          upcoming(block.upcoming),
          shift(X.shift),
          scale(X.scale),
          count(block.count),
          length(X.columns),
          stride(X.stride),
          visit(which) {}

    GDFAST_INLINE const Cell* at(Index i) const { return base + (picked ? picks[i] : i) * stride; }
    GDFAST_INLINE std::uintptr_t later_row(Index i) const {
        return address_of(base + upcoming[i] * stride);
    }

    // Each visit prefetches half of the shuffled rows to come, which keeps memory busy throughout.
    static constexpr int prefetched(int group) { return picked ? (group + 1) / 2 : 0; }
    template <int group>
    GDFAST_INLINE std::uintptr_t ahead(Index first, int r, Index) const {
        if (visit == Visit::first) return later_row(first + r);
        return group > 1 ? later_row(first + r + group / 2) : address_of(at(first));
    }

    GDFAST_INLINE Vector read(Vector cells, Index, Index j) const {
        return read_cell<reading>(cells, shift, scale,
                                  [j](const double* by) { return load(by + j); });
    }
};

// With several targets the arithmetic outlasts the read, so the next block is fetched under it.
template <class Cell, Reading reading>
struct BusyRowLines : RowLines<Cell, reading, false> {
    using RowLines<Cell, reading, false>::RowLines;
    static constexpr int prefetched(int group) { return group; }
    template <int group>
    GDFAST_INLINE std::uintptr_t ahead(Index first, int r, Index spacing) const {
        return address_of(this->at(first + r * spacing),
                          this->count * this->stride * Index{sizeof(Cell)});
    }
};

// Hardware needs a page or two to pick up a stream, so `short_runs` prefetch the next group.
template <class CellType, Reading reading, bool short_runs>
struct ColumnLines {
    using Cell = CellType;
    static constexpr bool adjacent_in_memory = false, tall_groups = true;
    static constexpr bool tiled = reading != Reading::squared && !short_runs;
    static constexpr bool shifts_padding = reading != Reading::raw;
    const Cell* base;
    const double *shift, *scale;
    Index count, length, stride;

    ColumnLines(const Matrix& X, const Block& block)
        : base(static_cast<const Cell*>(X.values) + block.first),
          shift(X.shift),
          scale(X.scale),
          count(X.columns),
          length(block.count),
          stride(X.stride) {}

    GDFAST_INLINE const Cell* at(Index column) const { return base + column * stride; }

    static constexpr int prefetched(int group) { return short_runs ? group : 0; }
    template <int group>
    GDFAST_INLINE std::uintptr_t ahead(Index first, int r, Index) const {
        return address_of(at(first + r), group * stride * Index{sizeof(Cell)});
    }

    GDFAST_INLINE Vector read(Vector cells, Index column, Index) const {
        return read_cell<reading>(cells, shift, scale,
                                  [column](const double* by) { return broadcast(by[column]); });
    }
};

}  // namespace
}  // namespace gdfast
