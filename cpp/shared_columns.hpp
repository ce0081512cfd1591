// The storage stages, with a block's columns shared among threads. Wide column-major data has too
// few rows to share, and cutting its short columns would have every thread read every cache line.
#pragma once

#include "team.hpp"
#include "workspace.hpp"

namespace gdfast {

// The same rule as in _backends/plan.py, which then makes the rows one part.
inline Index column_slices(const Context& context, Index most_rows) {
    constexpr Index least_columns = 1024, most_slices = 256;
    const Matrix& X = context.data.X;
    if (X.layout != Layout::column_major || most_rows > context.plan.part_rows) return 1;
    return std::clamp<Index>(X.columns / least_columns, 1, most_slices);
}

class SharedColumns {
  public:
    // For `count` model columns, on at most `most_rows` rows at a time.
    SharedColumns(const Context& context, Index most_rows, Index count)
        : X_(context.data.X),
          width_(padded(divide_up(X_.columns, column_slices(context, most_rows)))),
          slices_(divide_up(X_.columns, width_)),
          scores_(slices_ > 1 ? slices_ : 0, count, context.plan.block_rows),
          team_(slices_ > 1 ? context.plan.threads : 1, context.poll) {}

    void score(const StorageStages& storage, const Block& block, const Panel& coef,
               const Panel& scores) {
        if (slices_ == 1) return storage.score(X_, block, coef, scores);
        team_.run(slices_, [&](Index s, int) {
            storage.score(slice(s), block, from_slice(coef, s), s ? scores_[s] : scores);
        });
        for (Index s = 1; s < slices_; ++s) {
            for (Index c = 0; c < scores.count; ++c) {
                const double* part = scores_.row(s * scores.count + c);
                double* total = scores.values + c * scores.stride;
                for (Index i = 0; i < block.count; ++i) total[i] += part[i];
            }
        }
    }

    void accumulate(const StorageStages& storage, const Block& block, const Panel& factors,
                    const Panel& sums) {
        if (slices_ == 1) return storage.accumulate(X_, block, factors, sums);
        team_.run(slices_, [&](Index s, int) {
            storage.accumulate(slice(s), block, factors, from_slice(sums, s));
        });
    }

  private:
    Matrix slice(Index s) const {
        const Index first = s * width_;
        Matrix part = X_;
        part.values =
            static_cast<const char*>(X_.values) + first * X_.stride * (X_.float32 ? 4 : 8);
        part.columns = std::min(width_, X_.columns - first);
        if (X_.shift) part.shift += first, part.scale += first;
        return part;
    }

    Panel from_slice(const Panel& panel, Index s) const {
        return {panel.values + s * width_, panel.count, panel.stride};
    }

    const Matrix& X_;
    Index width_, slices_;
    Panels scores_;
    Team team_;
};

}  // namespace gdfast
