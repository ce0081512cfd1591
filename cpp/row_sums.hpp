// Sums over rows, taken on a team of threads and the same for any number of them.
#pragma once

#include <vector>

#include "shared_columns.hpp"

namespace gdfast {

class RowSums {
  public:
    // The sums are `count` rows of `length` numbers, over at most `most_rows` rows at a time.
    RowSums(const Context& context, Index most_rows, Index count, Index length)
        : plan_(context.plan),
          parts_(divide_up(most_rows, plan_.part_rows), count, length, Panels::undefined),
          team_(most_rows > plan_.part_rows ? plan_.threads : 1, context.poll) {
        clear(parts_[0]);
    }

    // Whoever reads the total must clear it before the next `add`.
    const Panels& total() const { return parts_; }

    // Calls add_part(rows, sums, worker) for each part of the rows.
    template <class AddPart>
    void add(const Block& rows, const AddPart& add_part) {
        if (rows.count <= plan_.part_rows) return add_part(rows, parts_[0], 0);
        const Index parts = divide_up(rows.count, plan_.part_rows);
        team_.run(parts, [&](Index part, int worker) {
            if (part > 0) clear(parts_[part]);
            Block share = sub_block(rows, part * plan_.part_rows, plan_.part_rows);
            // A thread tends to take the same part of each batch.
            if (rows.picks) share.upcoming = rows.upcoming + part * plan_.part_rows;
            add_part(share, parts_[part], worker);
        });
        const Index cells = parts_[0].count * parts_[0].stride;
        team_.run(divide_up(cells, cells_a_task), [&](Index task, int) {
            const Index stop = std::min(cells, (task + 1) * cells_a_task);
            double* total = parts_[0].values;
            for (Index part = 1; part < parts; ++part) {
                const double* sums = parts_[part].values;
                for (Index j = task * cells_a_task; j < stop; ++j) total[j] += sums[j];
            }
        });
    }

  private:
    static constexpr Index cells_a_task = 4096;
    Plan plan_;
    Panels parts_;
    Team team_;
};

struct Objective {
    LossStages stages;
    LossSettings settings;
};

// The fused pass: scores, loss and gradient for each block while it is in cache. Each row of the
// total holds the gradient's sum, then the intercept's, and at `loss_at` the loss's.
class GradientSums {
  public:
    GradientSums(const Context& context, const Objective& objective, Index most_rows, Index count)
        : loss_at(padded(context.data.X.columns + 1)),
          context_(context),
          objective_(objective),
          storage_(context.kernels.storage(context.data.X, Cells::plain)),
          scores_(context.plan.threads, count, context.plan.block_rows),
          scratch_(context.plan.threads, 3, context.plan.block_rows),
          columns_(static_cast<std::size_t>(context.plan.threads * (count + spacing))),
          shared_(context, most_rows, count),
          sums_(context, most_rows, count, loss_at + 1) {}

    const Panels& total() const { return sums_.total(); }

    void add(const Block& rows, const Panel& weights) {
        const Dataset& data = context_.data;
        const Index intercept_at = data.X.columns;
        sums_.add(rows, [&](const Block& part, const Panel& sums, int worker) {
            ColumnSums* columns = columns_.data() + worker * (weights.count + spacing);
            for (Index c = 0; c < weights.count; ++c) {
                columns[c] = {1.0, weights.values[c * weights.stride + intercept_at], 1.0, 0.0,
                              0.0};
            }
            const Panel scores = scores_[worker], scratch = scratch_[worker];
            for_blocks(part, context_.plan.block_rows, [&](const Block& block, Index) {
                shared_.score(storage_, block, weights, scores);
                objective_.stages.block(data, objective_.settings, block, scores, scratch, columns);
                shared_.accumulate(storage_, block, scores, sums);
            });
            for (Index c = 0; c < weights.count; ++c) {
                sums.values[c * sums.stride + intercept_at] = columns[c].derivative;
                sums.values[c * sums.stride + loss_at] = columns[c].loss;
            }
        });
    }

    const Index loss_at;

  private:
    static constexpr Index spacing = 4;  // keeps the workers' sums on different cache lines
    const Context& context_;
    Objective objective_;
    StorageStages storage_;
    Panels scores_, scratch_;
    std::vector<ColumnSums> columns_;
    SharedColumns shared_;
    RowSums sums_;
};

}  // namespace gdfast
