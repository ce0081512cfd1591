// Applies a loss to a block of scores, with the rows' targets, weights and offsets.
#pragma once

#include "../kernels.hpp"
#include "elementary.hpp"
#include "losses.hpp"

namespace gdfast {
namespace {

// How far ahead targets are prefetched when rows come in order.
constexpr Index target_bytes_ahead = 2048;

template <class Cell>
GDFAST_INLINE void gather(const Cell* column, Index stride, const Block& block, double* into) {
    constexpr Index size = sizeof(Cell);
    const Index count = block.count;
    if (const Index* picks = block.picks) {
        for (Index i = 0; i < count; ++i) {
            prefetch(address_of(column + block.upcoming[i] * stride));
            into[i] = column[picks[i] * stride];
        }
        return;
    }
    const Cell* from = column + block.first * stride;
    Index i = 0;
    for (; stride == 1 && i + lanes <= count; i += lanes) {
        prefetch(address_of(from, i * size + target_bytes_ahead));
        store(into + i, load(from + i));
    }
    for (; i < count; ++i) into[i] = from[i * stride];
}

// Copies the block's values for one model column into `into`. Null for an absent table.
GDFAST_INLINE const double* fetch(const Table& table, Index model_column, const Block& block,
                                  double* into) {
    if (!table.values) return nullptr;
    const Index start = table.columns == 1 ? 0 : model_column % table.columns * table.column_stride;
    if (table.float32) {
        gather(static_cast<const float*>(table.values) + start, table.row_stride, block, into);
    } else {
        gather(static_cast<const double*>(table.values) + start, table.row_stride, block, into);
    }
    return into;
}

// A weight of zero removes a row even if its loss has overflowed.
GDFAST_INLINE Vector weighted(Vector value, Vector weight) {
    return weight > 0.0 ? weight * value : Vector{};
}

// The weights of the rows from `i` on; zero past the block's end.
GDFAST_INLINE Vector live_weights(const double* weights, Index i, Index count) {
    const Vector given = weights ? load(weights + i) : broadcast(1.0);
    return lane_numbers() < static_cast<double>(count - i) ? given : Vector{};
}

template <class Loss>
__attribute__((flatten)) void apply_loss(const Dataset& data, const LossSettings& settings,
                                         const Block& block, const Panel& scores,
                                         const Panel& scratch, ColumnSums* sums) {
    const Index count = block.count;
    const double* weights = fetch(data.weight, 0, block, scratch.values);
    for (Index c = 0; c < scores.count; ++c) {
        const double* y = fetch(data.y, c, block, scratch.values + scratch.stride);
        const double* offsets = fetch(data.offset, c, block, scratch.values + 2 * scratch.stride);
        const double shape = settings.parameters[2 * c], width = settings.parameters[2 * c + 1];
        const double coef_scale = sums[c].coef_scale, intercept = sums[c].intercept;
        const double gain = sums[c].gain;
        double* z = scores.values + c * scores.stride;

        Vector loss{}, derivative{};
        const auto visit = [&](Index i, bool plain) {
            Vector score = coef_scale * load(z + i) + intercept;
            if (!plain && offsets) score += load(offsets + i);
            Terms<Vector> rows =
                Loss::terms(score, load(y + i), broadcast(shape), broadcast(width));
            if (!plain) {
                const Vector weight = live_weights(weights, i, count);
                rows = {weighted(rows.value, weight), weighted(rows.derivative, weight)};
            }
            store(z + i, gain * rows.derivative);
            loss += rows.value;
            derivative += rows.derivative;
        };
        Index i = 0;
        if (!weights && !offsets) {
            for (; i + lanes <= count; i += lanes) visit(i, true);
        }
        for (; i < count; i += lanes) visit(i, false);
        sums[c].loss += sum(loss);
        sums[c].derivative += sum(derivative);
    }
}

// The scores of `lanes` rows, by class.
struct ClassScores {
    using Unaligned = double __attribute__((vector_size(8 * lanes), aligned(8), may_alias));
    double* first;
    Index stride;
    Unaligned& operator[](Index c) const {
        return *reinterpret_cast<Unaligned*>(first + c * stride);
    }
};

// Each model's loss is added to the sums of its first class.
__attribute__((flatten)) void apply_softmax(const Dataset& data, const LossSettings& settings,
                                            const Block& block, const Panel& scores,
                                            const Panel& scratch, ColumnSums* sums) {
    const Index count = block.count;
    double* row_weights = scratch.values;
    const double* given_weights = fetch(data.weight, 0, block, row_weights);
    for (Index i = 0; i < count; i += lanes) {
        store(row_weights + i, live_weights(given_weights, i, count));
    }
    const double* y = fetch(data.y, 0, block, scratch.values + scratch.stride);
    for (Index c = 0; c < scores.count; ++c) {
        const double* offsets = fetch(data.offset, c, block, scratch.values + 2 * scratch.stride);
        double* z = scores.values + c * scores.stride;
        for (Index i = 0; i < count; i += lanes) {
            const Vector score = sums[c].coef_scale * load(z + i) + sums[c].intercept;
            store(z + i, offsets ? score + load(offsets + i) : score);
        }
    }
    for (Index c = 0; c < scores.count; c += settings.classes) {
        Vector loss{};
        for (Index i = 0; i < count; i += lanes) {
            const ClassScores z{scores.values + c * scores.stride + i, scores.stride};
            loss +=
                weighted(Softmax::terms(z, load(y + i), settings.classes), load(row_weights + i));
        }
        sums[c].loss += sum(loss);
    }
    for (Index c = 0; c < scores.count; ++c) {
        double* z = scores.values + c * scores.stride;
        const double gain = sums[c].gain;
        Vector total{};
        for (Index i = 0; i < count; i += lanes) {
            const Vector derivative = weighted(load(z + i), load(row_weights + i));
            store(z + i, gain * derivative);
            total += derivative;
        }
        sums[c].derivative += sum(total);
    }
}

template <class Loss>
__attribute__((flatten)) RowTerms row_loss(double score, double y, const double* parameters) {
    const Terms<double> terms = Loss::terms(score, y, parameters[0], parameters[1]);
    return {terms.value, terms.derivative};
}

template <class... Loss>
LossStages find_loss(const char* name, LossList<Loss...>) {
    LossStages found{__builtin_strcmp(name, Softmax::name) == 0 ? apply_softmax : nullptr, nullptr};
    ((__builtin_strcmp(name, Loss::name) == 0 ? found = {apply_loss<Loss>, row_loss<Loss>} : found),
     ...);
    return found;
}

}  // namespace
}  // namespace gdfast
