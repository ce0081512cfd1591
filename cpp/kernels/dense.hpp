// The storage stages for row-major and column-major X.
#pragma once

#include "../kernels.hpp"
#include "narrow.hpp"
#include "row_steps.hpp"

namespace gdfast {
namespace {

// `vectors` is the number in a narrow row, or 0 for rows of any length.
template <class Cell, Reading reading, int vectors>
struct RowProducts {
    template <bool picked>
    static GDFAST_INLINE void multiply(const Matrix& X, const Block& block, Visit visit,
                                       const Panel& in, const Panel& out) {
        const RowLines<Cell, reading, picked> lines(X, block, visit);
        if constexpr (vectors == 0) {
            if constexpr (!picked && reading != Reading::squared) {
                if (visit == Visit::second && out.count > 2) {
                    return combine(BusyRowLines<Cell, reading>(X, block, visit), in, out);
                }
            }
            visit == Visit::first ? dots<false>(lines, in, out) : combine(lines, in, out);
        } else {
            visit == Visit::first ? narrow_dots<vectors>(lines, in, out)
                                  : narrow_combine<vectors>(lines, in, out);
        }
    }

    template <Visit visit>
    static void stage(const Matrix& X, const Block& block, const Panel& in, const Panel& out) {
        block.picks ? multiply<true>(X, block, visit, in, out)
                    : multiply<false>(X, block, visit, in, out);
    }
};

GDFAST_INLINE Index rows_ahead(const Matrix& X) {
    return X.columns <= 32 ? 16 : X.columns <= 256 ? 8 : 1;
}

// One row at a time, for row_steps.hpp.
template <class Cell, Reading reading>
struct SingleRows {
    Matrix X;
    explicit SingleRows(const Matrix& matrix) : X(matrix) {}

    GDFAST_INLINE RowLines<Cell, reading, false> line(const Block& block, Index i) const {
        return {X, {row_number(block, i), nullptr, 1, nullptr}, Visit::first};
    }

    // Each of the two loops over a row prefetches half of a later one.
    GDFAST_INLINE std::uintptr_t later_row(const Block& block, Index i) const {
        return address_of(X.values,
                          row_number(block, i + rows_ahead(X)) * X.stride * Index{sizeof(Cell)});
    }

    template <class Visitor>
    GDFAST_INLINE void visit_row(const Block& block, Index i, std::uintptr_t ahead,
                                 Visitor visit) const {
        const auto row = line(block, i);
        constexpr Index size = sizeof(Cell), span = 2 * cache_line / size;
        Index j = 0;
        for (; j + span <= X.columns; j += span, ahead += cache_line) {
            prefetch(ahead);
            GDFAST_UNROLL
            for (int v = 0; v < span / lanes; ++v) {
                visit(j + v * lanes, v % 4,
                      row.read(load(row.base + j + v * lanes), 0, j + v * lanes));
            }
        }
        prefetch(ahead);
        for (; j + lanes <= X.columns; j += lanes) visit(j, 0, row.read(load(row.base + j), 0, j));
        if (j < X.columns) visit(j, 1, row.read(load_first(row.base + j, X.columns - j), 0, j));
    }

    GDFAST_INLINE double dot(const Block& block, Index i, const double* weights) const {
        Vector sums[4] = {};
        visit_row(block, i, later_row(block, i),
                  [&](Index j, int chain, Vector cells)
                      GDFAST_LAMBDA { sums[chain] += cells * load(weights + j); });
        return sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }

    template <bool penalised>
    GDFAST_INLINE void add(const Block& block, Index i, double move, double shrink, double* weights,
                           Carry& carry) const {
        const auto bytes = static_cast<std::uintptr_t>(X.columns) * sizeof(Cell);
        const std::uintptr_t later = later_row(block, i);
        prefetch(later + bytes - 1);
        Vector squares[4] = {};
        visit_row(block, i, later + bytes / 2, [&](Index j, int chain, Vector cells) GDFAST_LAMBDA {
            const Vector weight =
                (penalised ? shrink * load(weights + j) : load(weights + j)) + move * cells;
            store(weights + j, weight);
            if (penalised) squares[chain] += weight * weight;
        });
        if (penalised) carry.squares = sum((squares[0] + squares[1]) + (squares[2] + squares[3]));
    }
};

template <class Cell, Reading reading>
struct RowMajor {
    static void pack(const Matrix& X, const Block& block, const double* roots,
                     const Panel& packed) {
        const RowLines<Cell, reading, true> lines(X, block, Visit::first);
        const Index columns = X.columns;
        for (Index i = 0; i < block.count; ++i) {
            const Cell* row = lines.base + row_number(block, i) * X.stride;
            const Index later = row_number(block, i + rows_ahead(X));
            const std::uintptr_t ahead =
                address_of(lines.base, later * X.stride * Index{sizeof(Cell)});
            double* to = packed.values + i * packed.stride;
            const double root = roots[i];
            Index j = 0;
            for (; j + lanes <= columns; j += lanes) {
                prefetch(ahead + static_cast<std::uintptr_t>(j) * sizeof(Cell));
                store(to + j, root * lines.read(load(row + j), i, j));
            }
            if (j < columns)
                store(to + j, root * lines.read(load_first(row + j, columns - j), i, j));
            to[columns] = root;
        }
    }

    template <int vectors = most_narrow_vectors>
    static StorageStages stages(Index columns) {
        if constexpr (vectors > 0) {
            if ((columns + lanes - 1) / lanes != vectors) return stages<vectors - 1>(columns);
        }
        using Products = RowProducts<Cell, reading, vectors>;
        return {Products::template stage<Visit::first>,
                Products::template stage<Visit::second>,
                nullptr,
                pack,
                row_steps<SingleRows<Cell, reading>>,
                nullptr};
    }
};

// Only `pack` takes picked rows: a scattered row costs a cache line for each of its cells.
template <class Cell, Reading reading>
struct ColumnMajor {
    static bool has_short_runs(const Matrix& X, const Block& block, Index targets) {
        return targets == 1 && X.columns > 16 && block.count * Index{sizeof(Cell)} <= bytes_ahead;
    }

    static void score(const Matrix& X, const Block& block, const Panel& coef, const Panel& scores) {
        for (Index c = 0; c < scores.count; ++c) {
            double* z = scores.values + c * scores.stride;
            for (Index i = 0; i < block.count; i += lanes) store(z + i, Vector{});
        }
        if (has_short_runs(X, block, coef.count)) {
            combine(ColumnLines<Cell, reading, true>(X, block), coef, scores);
        } else {
            combine(ColumnLines<Cell, reading, false>(X, block), coef, scores);
        }
    }

    static void accumulate(const Matrix& X, const Block& block, const Panel& factors,
                           const Panel& sums) {
        if (has_short_runs(X, block, sums.count)) {
            dots<true>(ColumnLines<Cell, reading, true>(X, block), factors, sums);
        } else {
            dots<true>(ColumnLines<Cell, reading, false>(X, block), factors, sums);
        }
    }

    static void pack(const Matrix& given, const Block& rows, const double* roots,
                     const Panel& out) {
        const Matrix X = given;
        const Block block = rows;
        const Panel packed = out;
        for (Index j = 0; j < X.columns; ++j) {
            const Cell* column = static_cast<const Cell*>(X.values) + j * X.stride;
            const double shift = X.shift ? X.shift[j] : 0.0, scale = X.scale ? X.scale[j] : 1.0;
            const Index next_column = 2 * X.stride * Index{sizeof(Cell)};
            for (Index i = 0; i < block.count; ++i) {
                const Cell* cell = column + row_number(block, i);
                prefetch(address_of(cell, next_column));
                packed.values[i * packed.stride + j] = roots[i] * ((*cell - shift) * scale);
            }
        }
        for (Index i = 0; i < block.count; ++i)
            packed.values[i * packed.stride + X.columns] = roots[i];
    }

    static constexpr StorageStages stages{score, accumulate, nullptr, pack, nullptr, nullptr};
};

}  // namespace
}  // namespace gdfast
