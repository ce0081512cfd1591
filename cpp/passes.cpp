#include "passes.hpp"

#include <cmath>

namespace gdfast {
namespace {

// Calls visit(block, start, worker) for each block, on the plan's threads.
template <class Visit>
void for_blocks_in_parallel(const Context& context, const Block& rows, const Visit& visit) {
    const Plan& plan = context.plan;
    Team(rows.count > plan.part_rows ? plan.threads : 1, context.poll)
        .run(divide_up(rows.count, plan.part_rows), [&](Index part, int worker) {
            const Index first = part * plan.part_rows;
            for_blocks(
                sub_block(rows, first, plan.part_rows), plan.block_rows,
                [&](const Block& block, Index start) { visit(block, first + start, worker); });
        });
}

void fill_roots(const double* row_weights, Index start, Index count, double* roots) {
    for (Index i = 0; i < count; ++i)
        roots[i] = row_weights ? std::sqrt(row_weights[start + i]) : 1.0;
}

// Scaling the sums instead of the cells, and skipping a shift of zeros, leaves one scattered
// access for each stored cell.
void paired_moments(const Context& context, const StorageStages& storage, const double* row_weights,
                    double* moments) {
    Matrix X = context.data.X;
    if (std::all_of(X.shift, X.shift + X.columns, [](double shift) { return shift == 0.0; })) {
        X.shift = nullptr;
    }
    RowSums sums(context, X.rows, 1, 2 * X.columns);
    sums.add(all_rows(X), [&](const Block& part, const Panel& into, int) {
        storage.paired_moments(X, part, row_weights, into.values);
    });
    const double* pairs = sums.total().row(0);
    for (Index j = 0; j < X.columns; ++j) {
        moments[j] = pairs[2 * j] * X.scale[j];
        moments[X.columns + j] = pairs[2 * j + 1] * X.scale[j] * X.scale[j];
    }
}

}  // namespace

void evaluate(const Context& context, const Objective& objective, const double* weights,
              Index count, double* loss, double* gradient) {
    const Matrix& X = context.data.X;
    GradientSums sums(context, objective, X.rows, count);
    sums.add(all_rows(X), Panels(weights, count, X.columns + 1)[0]);
    sums.total().copy_to(gradient, X.columns + 1);
    for (Index c = 0; c < count; ++c) loss[c] = sums.total().row(c)[sums.loss_at];
}

void score(const Context& context, Cells cells, const double* weights, Index count,
           double* scores) {
    const Matrix& X = context.data.X;
    const StorageStages storage = context.kernels.storage(X, cells);
    const Panels coef(weights, count, X.columns + 1);
    const Panels blocks(context.plan.threads, count, context.plan.block_rows);
    SharedColumns shared(context, X.rows, count);
    for_blocks_in_parallel(context, all_rows(X), [&](const Block& block, Index start, int worker) {
        shared.score(storage, block, coef[0], blocks[worker]);
        for (Index c = 0; c < count; ++c) {
            const double* z = blocks.row(worker * count + c);
            const double intercept = coef.row(c)[X.columns];
            for (Index i = 0; i < block.count; ++i)
                scores[(start + i) * count + c] = z[i] + intercept;
        }
    });
}

void column_moments(const Context& context, const double* row_weights, double* moments) {
    const Matrix& X = context.data.X;
    const Plan& plan = context.plan;
    const StorageStages plain = context.kernels.storage(X, Cells::plain);
    if (plain.paired_moments) return paired_moments(context, plain, row_weights, moments);
    const StorageStages squared = context.kernels.storage(X, Cells::squared);
    const Panels factors(plan.threads, 1, plan.block_rows);
    SharedColumns shared(context, X.rows, 0);
    RowSums sums(context, X.rows, 2, X.columns);
    sums.add(all_rows(X), [&](const Block& part, const Panel& into, int worker) {
        std::fill_n(factors.row(worker), plan.block_rows, 1.0);
        for_blocks(part, plan.block_rows, [&](const Block& block, Index) {
            if (row_weights)
                std::copy_n(row_weights + block.first, block.count, factors.row(worker));
            shared.accumulate(plain, block, factors[worker], {into.values, 1, into.stride});
            shared.accumulate(squared, block, factors[worker],
                              {into.values + into.stride, 1, into.stride});
        });
    });
    sums.total().copy_to(moments, X.columns);
}

void pack(const Context& context, const Block& rows, const double* row_weights, double* packed) {
    const Matrix& X = context.data.X;
    const StorageStages storage = context.kernels.storage(X, Cells::plain);
    const Panels roots(context.plan.threads, 1, context.plan.block_rows);
    const Index stride = padded(X.columns + 1);
    for_blocks_in_parallel(context, rows, [&](const Block& block, Index start, int worker) {
        fill_roots(row_weights, start, block.count, roots.row(worker));
        storage.pack(X, block, roots.row(worker), {packed + start * stride, block.count, stride});
    });
}

void gram(const Context& context, const Block& rows, const double* row_weights, double* gram) {
    const Matrix& X = context.data.X;
    const Plan& plan = context.plan;
    const StorageStages storage = context.kernels.storage(X, Cells::plain);
    const Index side = X.columns + 1;
    const Panels roots(plan.threads, 1, plan.block_rows),
        blocks(plan.threads, plan.block_rows, side);
    RowSums sums(context, rows.count, padded(side), side);
    sums.add(rows, [&](const Block& part, const Panel& into, int worker) {
        for_blocks(part, plan.block_rows, [&](const Block& block, Index) {
            const Panel packed{blocks[worker].values, block.count, blocks[worker].stride};
            fill_roots(row_weights, block.first - rows.first, block.count, roots.row(worker));
            storage.pack(X, block, roots.row(worker), packed);
            context.kernels.add_gram(packed, {into.values, side, into.stride});
        });
    });
    for (Index i = 0; i < side; ++i) {
        for (Index j = i; j < side; ++j)
            gram[i * side + j] = gram[j * side + i] = sums.total().row(i)[j];
    }
}

}  // namespace gdfast
