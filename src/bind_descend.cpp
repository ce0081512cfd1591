#include "bindings.hpp"
#include "descend.hpp"

namespace gdfast {
namespace {

constexpr Index most_steps = Index{1} << 60;

void bound_descend(const BoundDataset& self, const PlanTuple& plan, const LossTuple& loss,
                   const std::string& rule, const Doubles& rule_settings,
                   const std::optional<Doubles>& penalties, bool fit_intercept, Index batch_size,
                   std::optional<std::uint64_t> shuffle_seed, bool direct, Index first_step,
                   Index steps, const Doubles& rates, Doubles weights, Doubles moments,
                   Doubles carry, Doubles loss_records, std::optional<Doubles> weight_records,
                   std::optional<Doubles> gradient_records) {
    const Matrix& X = self.data().X;
    const Index count = model_columns(self, weights), length = X.columns + 1;
    require(batch_size >= 1 && batch_size <= X.rows, "a batch of 1 to all rows");
    require(!shuffle_seed || X.layout != Layout::column_major,
            "rows that are contiguous, to shuffle");
    require(first_step >= 0 && first_step < most_steps && steps >= 1 && steps < most_steps,
            "some steps");
    require(!gradient_records || (batch_size == X.rows && !direct),
            "batch descent to record gradients");

    const double* l1 = shaped(penalties, {2, X.columns}, "l1 and l2 for each column");
    const Method method{objective_of(self, loss, count),
                        self.kernels().update(rule.c_str()),
                        reinterpret_cast<const RuleSettings*>(
                            shaped(rule_settings, {count, 4}, "four settings a column")),
                        l1,
                        l1 ? l1 + X.columns : nullptr,
                        fit_intercept,
                        batch_size,
                        shuffle_seed,
                        direct};
    require(method.update, "the name of an update rule");

    const bool constant = rates.size() == 1;
    const Slice slice{first_step, steps,
                      shaped(rates, {constant ? 1 : steps}, "one rate, or one a step"),
                      constant ? 0 : 1};
    const State state{
        count, weights.mutable_data(), writable(moments, {2, count, length}, "two moments"),
        reinterpret_cast<Carry*>(writable(carry, {count, 5}, "five carried numbers"))};

    const Index steps_an_epoch = divide_up(X.rows, batch_size);
    const Index epochs = (first_step + steps) / steps_an_epoch - first_step / steps_an_epoch;
    const auto per_weight = [&](std::optional<Doubles>& array) {
        return array ? writable(*array, {epochs, count, length}, "a record an epoch") : nullptr;
    };
    const Records records{writable(loss_records, {epochs, count}, "a record an epoch"),
                          per_weight(weight_records), per_weight(gradient_records)};

    const Context context = self.context(plan);
    const py::gil_scoped_release released;
    descend(context, method, slice, state, records);
}

}  // namespace

void bind_descend(py::class_<BoundDataset>& dataset) {
    // A converted copy of an output would be filled and thrown away.
    const auto output = [](const char* name) { return py::arg(name).noconvert(); };
    dataset.def("descend", bound_descend, py::arg("plan"), py::arg("loss"), py::arg("rule"),
                py::arg("rule_settings"), py::arg("penalties"), py::arg("fit_intercept"),
                py::arg("batch_size"), py::arg("shuffle_seed"), py::arg("direct"),
                py::arg("first_step"), py::arg("steps"), py::arg("rates"), output("weights"),
                output("moments"), output("carry"), output("loss_records"),
                output("weight_records"), output("gradient_records"));
}

}  // namespace gdfast
