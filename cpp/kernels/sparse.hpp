// The storage stages for compressed sparse rows.
#pragma once

#include "../kernels.hpp"
#include "elementary.hpp"
#include "row_steps.hpp"
#include "update_stage.hpp"

namespace gdfast {
namespace {

template <class Cell, class Position, Reading reading>
struct Sparse {
    const Cell* values;
    const Position *columns, *row_starts;
    const double *shift, *scale;
    Index width;

    explicit Sparse(const Matrix& X)
        : values(static_cast<const Cell*>(X.values)),
          columns(static_cast<const Position*>(X.indices)),
          row_starts(static_cast<const Position*>(X.row_starts)),
          shift(X.shift),
          scale(X.scale),
          width(X.columns) {}

    GDFAST_INLINE double cell(Index entry) const {
        const Index column = columns[entry];
        return read_cell<reading>(static_cast<double>(values[entry]), shift, scale,
                                  [column](const double* by) { return by[column]; });
    }

    // A shuffled row takes two trips to memory: for where it starts, then for its entries.
    GDFAST_INLINE void prefetch_row(const Block& block, Index i) const {
        constexpr Index rows_ahead = 8, most_entries = 256;
        if (block.picks) prefetch(address_of(row_starts + block.picks[i + 3 * rows_ahead]));
        const Index row = block.picks ? block.picks[i + rows_ahead] : block.first + i;
        const Index skip = block.picks ? 0 : most_entries;
        const Index start = row_starts[row] + skip;
        const Index last = min<Index>(row_starts[row + 1] + skip, start + most_entries) - 1;
        const auto fetch = [&](const void* array, Index size) {
            for (Index byte = start * size; byte < last * size; byte += cache_line) {
                prefetch(address_of(array, byte));
            }
            prefetch(address_of(array, last * size));
        };
        fetch(values, sizeof(Cell));
        fetch(columns, sizeof(Position));
    }

    GDFAST_INLINE double dot(const Block& block, Index i, const double* weights) const {
        prefetch_row(block, i);
        return row_dot(row_number(block, i), weights);
    }

    GDFAST_INLINE double row_dot(Index row, const double* weights) const {
        const Index stop = row_starts[row + 1];
        double sums[4] = {};
        Index entry = row_starts[row];
        for (; entry + 4 <= stop; entry += 4) {
            GDFAST_UNROLL
            for (int k = 0; k < 4; ++k) sums[k] += cell(entry + k) * weights[columns[entry + k]];
        }
        for (; entry < stop; ++entry) sums[0] += cell(entry) * weights[columns[entry]];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }

    // Adds a multiple of the row. With `with_norm`, returns the growth of the sum of squares.
    template <bool with_norm>
    GDFAST_INLINE double add_row(Index row, double factor, double* to) const {
        double growth[4] = {};
        const auto add_entry = [&](Index entry, int chain) GDFAST_LAMBDA {
            double* sum = to + columns[entry];
            const double before = *sum, change = factor * cell(entry), after = before + change;
            *sum = after;
            if (with_norm) growth[chain] += change * (before + after);
        };
        const Index stop = row_starts[row + 1];
        Index entry = row_starts[row];
        for (; entry + 4 <= stop; entry += 4) {
            GDFAST_UNROLL
            for (int k = 0; k < 4; ++k) add_entry(entry + k, k);
        }
        for (; entry < stop; ++entry) add_entry(entry, 0);
        return (growth[0] + growth[1]) + (growth[2] + growth[3]);
    }

    // For row_steps.hpp. l2 shrinks a common scale, so that a step costs only the row's entries.
    template <bool penalised>
    GDFAST_INLINE void add(const Block& block, Index i, double move, double shrink, double* weights,
                           Carry& carry) const {
        if (penalised) {
            carry.coef_scale *= shrink;
            if (abs(carry.coef_scale) < least_coef_scale ||
                abs(carry.coef_scale) > greatest_coef_scale) {
                const double factor = carry.coef_scale;
                carry.squares = factor * factor * rescale(weights, width, factor);
                carry.coef_scale = 1.0;
            }
            move *= 1.0 / carry.coef_scale;
        }
        const double growth = add_row<penalised>(row_number(block, i), move, weights);
        if (penalised) carry.squares += growth;
    }

    static void score(const Matrix& matrix, const Block& rows, const Panel& coef,
                      const Panel& scores) {
        const Sparse X(matrix);
        const Block block = rows;
        // For short rows in order, asking for the next ones would take longer than the arithmetic.
        const bool fetches =
            block.picks ||
            X.row_starts[block.first + block.count] - X.row_starts[block.first] >= 16 * block.count;
        for (Index c = 0; c < coef.count; ++c) {
            const double* weights = coef.values + c * coef.stride;
            double* z = scores.values + c * scores.stride;
            if (fetches && c == 0) {
                for (Index i = 0; i < block.count; ++i) z[i] = X.dot(block, i, weights);
            } else {
                for (Index i = 0; i < block.count; ++i)
                    z[i] = X.row_dot(row_number(block, i), weights);
            }
        }
    }

    template <bool with_norm>
    static GDFAST_INLINE void scatter(const Matrix& matrix, const Block block, const Panel& factors,
                                      const Panel& sums, double* squares) {
        const Sparse X(matrix);
        for (Index c = 0; c < sums.count; ++c) {
            double* to = sums.values + c * sums.stride;
            const double* factor = factors.values + c * factors.stride;
            for (Index i = 0; i < block.count; ++i) {
                const double growth = X.add_row<with_norm>(row_number(block, i), factor[i], to);
                if (with_norm) squares[c] += growth;
            }
        }
    }

    static void accumulate(const Matrix& X, const Block& block, const Panel& factors,
                           const Panel& sums) {
        scatter<false>(X, block, factors, sums, nullptr);
    }

    static void accumulate_with_norm(const Matrix& X, const Block& block, const Panel& factors,
                                     const Panel& sums, double* squares) {
        scatter<true>(X, block, factors, sums, squares);
    }

    static void pack(const Matrix& matrix, const Block& block, const double* roots,
                     const Panel& packed) {
        const Sparse X(matrix);
        for (Index i = 0; i < block.count; ++i) {
            double* to = packed.values + i * packed.stride;
            for (Index j = 0; j < packed.stride; j += lanes) store(to + j, Vector{});
            const Index row = row_number(block, i);
            for (Index entry = X.row_starts[row]; entry < X.row_starts[row + 1]; ++entry) {
                to[X.columns[entry]] += roots[i] * X.cell(entry);
            }
            to[matrix.columns] = roots[i];
        }
    }

    static void paired_moments(const Matrix& matrix, const Block& rows, const double* row_weights,
                               double* pairs) {
        const Sparse X(matrix);
        for (Index row = rows.first, end = row + rows.count; row < end; ++row) {
            const double weight = row_weights ? row_weights[row] : 1.0;
            for (Index entry = X.row_starts[row], stop = X.row_starts[row + 1]; entry < stop;
                 ++entry) {
                const Index column = X.columns[entry];
                const double cell = X.values[entry] - (X.shift ? X.shift[column] : 0.0);
                Pair sums;
                __builtin_memcpy(&sums, pairs + 2 * column, sizeof sums);
                sums += Pair{weight, weight * cell} * cell;
                __builtin_memcpy(pairs + 2 * column, &sums, sizeof sums);
            }
        }
    }

    static constexpr StorageStages stages{score, accumulate,        accumulate_with_norm,
                                          pack,  row_steps<Sparse>, paired_moments};
};

}  // namespace
}  // namespace gdfast
