#include "descend.hpp"

#include <cmath>
#include <utility>

#include "row_order.hpp"

namespace gdfast {
namespace {

// Sums the batch's gradient, then applies the rule to every weight.
class RuleStep {
  public:
    RuleStep(const Context& context, const Method& method, const State& state,
             const Panels& weights, double* gradient_records)
        : method_(method),
          state_(state),
          weights_(weights),
          length_(context.data.X.columns + 1),
          moments_(state.moments, 2 * state.count, length_),
          penalties_(1, 2, length_),
          sums_(context, method.objective, method.batch_size, state.count),
          gradient_records_(gradient_records) {
        if (!method.l2) return;
        std::copy_n(method.l1, length_ - 1, penalties_.row(0));
        std::copy_n(method.l2, length_ - 1, penalties_.row(1));
    }

    void operator()(const Block& batch, const double* rates, Index) {
        const double rate = *rates;
        sums_.add(batch, weights_[0]);
        const auto rows = static_cast<double>(batch.count);
        const double inverse_rows = 1.0 / rows;
        for (Index c = 0; c < state_.count; ++c) {
            const RuleSettings& rule = method_.rule[c];
            Carry& carry = state_.carry[c];
            double* gradient = sums_.total().row(c);
            if (!method_.fit_intercept) gradient[length_ - 1] = 0.0;
            if (gradient_records_) {
                for (Index j = 0; j < length_; ++j)
                    *gradient_records_++ = gradient[j] * inverse_rows;
            }
            carry.first_mass = rule.first_decay * carry.first_mass + (1.0 - rule.first_decay);
            carry.second_mass = rule.second_decay * carry.second_mass + (1.0 - rule.second_decay);
            const double penalty = method_.update(
                {rate * rule.rate_factor, rule.first_decay, rule.second_decay, rule.epsilon,
                 carry.first_mass, carry.second_mass, inverse_rows, weights_.row(c), gradient,
                 moments_.row(c), moments_.row(state_.count + c), penalties_.row(0),
                 method_.l2 ? penalties_.row(1) : nullptr, length_});
            carry.epoch_loss += gradient[sums_.loss_at] + rows * penalty;
        }
    }

    static Index steps_at_once() { return 1; }
    void start_epoch() {}
    void end_epoch() {}
    void end_slice() { moments_.copy_to(state_.moments, length_); }

  private:
    const Method& method_;
    const State& state_;
    const Panels& weights_;
    Index length_;
    Panels moments_, penalties_;
    GradientSums sums_;
    double* gradient_records_;
};

// Adds the batch's rows straight into the weights. On sparse data l2 shrinks a common scale in
// place of the weights, so that a step costs only the batch's non-zeros.
class DirectStep {
  public:
    DirectStep(const Context& context, const Method& method, const State& state,
               const Panels& weights)
        : context_(context),
          method_(method),
          state_(state),
          weights_(weights),
          storage_(context.kernels.storage(context.data.X, Cells::plain)),
          columns_(context.data.X.columns),
          l2_(method.l2 ? method.l2[0] : 0.0),
          lazy_(l2_ != 0.0 && storage_.accumulate_with_norm),
          by_rows_(method.batch_size == 1 && state.count == 1 && storage_.row_steps &&
                   method.objective.stages.row),
          scores_(1, state.count, method.batch_size),
          scratch_(1, 3, method.batch_size),
          sums_(static_cast<std::size_t>(state.count)),
          growth_(sums_.size()) {}

    Index steps_at_once() const { return by_rows_ ? RowOrder::least_window : 1; }

    void operator()(const Block& rows, const double* rates, Index rate_stride) {
        if (!by_rows_) return take_batch(rows, *rates);
        const Objective& objective = method_.objective;
        storage_.row_steps(
            context_.data, rows,
            {objective.stages.row, objective.settings.parameters, rates, rate_stride,
             method_.rule->rate_factor, l2_, method_.fit_intercept, weights_.row(0), state_.carry});
    }

    // Measures the squares afresh, so that rounding does not build up in them.
    void start_epoch() { end_epoch(); }
    void end_epoch() {
        for (Index c = 0; (lazy_ || (by_rows_ && l2_ != 0.0)) && c < state_.count; ++c)
            apply_scale(c);
    }
    void end_slice() {}

  private:
    void take_batch(const Block& batch, double rate) {
        const Dataset& data = context_.data;
        const Panel weights = weights_[0], scores = scores_[0];
        const auto rows = static_cast<double>(batch.count);
        const double step = rate / rows;
        ColumnSums* sums = sums_.data();
        storage_.score(data.X, batch, weights, scores);
        for (Index c = 0; c < state_.count; ++c) {
            const double factor = method_.rule[c].rate_factor;
            Carry& carry = state_.carry[c];
            sums[c] = {carry.coef_scale, weights_.row(c)[columns_], -step * factor, 0.0, 0.0};
            if (l2_ == 0.0) continue;
            sums[c].loss = rows * shrink(c, 1.0 - 2.0 * rate * factor * l2_);
            sums[c].gain /= carry.coef_scale;
        }
        method_.objective.stages.block(data, method_.objective.settings, batch, scores, scratch_[0],
                                       sums);
        double* growth = growth_.data();
        if (lazy_) {
            storage_.accumulate_with_norm(data.X, batch, scores, weights, growth);
        } else {
            storage_.accumulate(data.X, batch, scores, weights);
        }
        for (Index c = 0; c < state_.count; ++c) {
            state_.carry[c].epoch_loss += sums[c].loss;
            if (lazy_) state_.carry[c].squares += std::exchange(growth[c], 0.0);
            if (method_.fit_intercept) {
                weights_.row(c)[columns_] -=
                    step * method_.rule[c].rate_factor * sums[c].derivative;
            }
        }
    }

    // Multiplies the coefficients by `factor` and returns the penalty before it.
    double shrink(Index c, double factor) {
        if (!lazy_) return l2_ * context_.kernels.rescale(weights_.row(c), columns_, factor);
        Carry& carry = state_.carry[c];
        const double penalty = l2_ * carry.coef_scale * carry.coef_scale * carry.squares;
        carry.coef_scale *= factor;
        const double size = std::fabs(carry.coef_scale);
        if (size < least_coef_scale || size > greatest_coef_scale) apply_scale(c);
        return penalty;
    }

    void apply_scale(Index c) {
        Carry& carry = state_.carry[c];
        const double scale = std::exchange(carry.coef_scale, 1.0);
        carry.squares = scale * scale * context_.kernels.rescale(weights_.row(c), columns_, scale);
    }

    const Context& context_;
    const Method& method_;
    const State& state_;
    const Panels& weights_;
    StorageStages storage_;
    Index columns_;
    double l2_;
    bool lazy_, by_rows_;
    Panels scores_, scratch_;
    std::vector<ColumnSums> sums_;
    std::vector<double> growth_;
};

template <class TakeStep>
void run_slice(const Context& context, const Method& method, const Slice& slice, const State& state,
               const Panels& weights, Records records, TakeStep&& take_step) {
    const Index rows = context.data.X.rows, length = context.data.X.columns + 1;
    const Index steps_an_epoch = divide_up(rows, method.batch_size);
    Index epoch = slice.first_step / steps_an_epoch;
    Index position = slice.first_step % steps_an_epoch * method.batch_size;
    RowOrder order(context.kernels, rows, method.batch_size, method.shuffle_seed);
    order.start_epoch(epoch);
    for (Index step = 0; step < slice.steps;) {
        if (position == 0) take_step.start_epoch();
        const Index steps =
            std::min({take_step.steps_at_once(), slice.steps - step, rows - position});
        const Block batch =
            order.batch(position, std::min(steps * method.batch_size, rows - position));
        take_step(batch, slice.rates + step * slice.rate_stride, slice.rate_stride);
        step += steps;
        position += batch.count;
        if (position < rows) continue;

        take_step.end_epoch();
        for (Index c = 0; c < state.count; ++c) {
            *records.loss++ =
                std::exchange(state.carry[c].epoch_loss, 0.0) / static_cast<double>(rows);
        }
        if (records.weights) {
            weights.copy_to(records.weights, length);
            records.weights += state.count * length;
        }
        position = 0;
        order.start_epoch(++epoch);
    }
    take_step.end_slice();
}

}  // namespace

void descend(const Context& context, const Method& method, const Slice& slice, const State& state,
             const Records& records) {
    const Index length = context.data.X.columns + 1;
    const Panels weights(state.weights, state.count, length);
    if (method.direct) {
        run_slice(context, method, slice, state, weights, records,
                  DirectStep(context, method, state, weights));
    } else {
        run_slice(context, method, slice, state, weights, records,
                  RuleStep(context, method, state, weights, records.gradients));
    }
    weights.copy_to(state.weights, length);
}

}  // namespace gdfast
