#include "bindings.hpp"
#include "passes.hpp"

namespace gdfast {
namespace {

using OptionalDoubles = std::optional<Doubles>;

template <class Pass, class... Arguments>
void without_gil(Pass pass, const Arguments&... arguments) {
    const py::gil_scoped_release released;
    pass(arguments...);
}

// Checked row numbers, with the room after them that prefetching reads. None means all rows.
class PickedRows {
  public:
    PickedRows(const Matrix& X, const std::optional<Indices>& picks) : block(all_rows(X)) {
        if (!picks) return;
        require(picks->ndim() == 1 && picks->size() > 0 && is_aligned(*picks),
                "a 1-D array of rows");
        rows_.assign(picks->data(), picks->data() + picks->size());
        for (const Index row : rows_) require(row >= 0 && row < X.rows, "rows within the matrix");
        rows_.resize(rows_.size() + lookahead);
        block = {0, rows_.data(), picks->size(), rows_.data()};
    }
    Block block;

  private:
    std::vector<Index> rows_;
};

py::tuple bound_evaluate(const BoundDataset& self, const PlanTuple& plan, const LossTuple& loss,
                         const Doubles& weights) {
    const Index count = model_columns(self, weights);
    Doubles losses(count), gradient({count, weights.shape(1)});
    without_gil(evaluate, self.context(plan), objective_of(self, loss, count), weights.data(),
                count, losses.mutable_data(), gradient.mutable_data());
    return py::make_tuple(losses, gradient);
}

Doubles bound_score(const BoundDataset& self, const PlanTuple& plan, const Doubles& weights,
                    bool squared) {
    require(!squared || self.data().X.shift, "standardised data to square");
    const Index count = model_columns(self, weights);
    Doubles scores({self.data().X.rows, count});
    without_gil(score, self.context(plan), squared ? Cells::squared : Cells::plain, weights.data(),
                count, scores.mutable_data());
    return scores;
}

Doubles bound_moments(const BoundDataset& self, const PlanTuple& plan,
                      const OptionalDoubles& row_weights) {
    const Matrix& X = self.data().X;
    require(X.shift, "standardised data to square");
    Doubles moments({Index{2}, X.columns});
    without_gil(column_moments, self.context(plan), shaped(row_weights, {X.rows}, "a weight a row"),
                moments.mutable_data());
    return moments;
}

void bound_pack(const BoundDataset& self, const PlanTuple& plan, const Indices& picks,
                const OptionalDoubles& row_weights, Doubles packed) {
    const PickedRows rows(self.data().X, picks);
    const Index count = rows.block.count, stride = padded(self.data().X.columns + 1);
    without_gil(pack, self.context(plan), rows.block,
                shaped(row_weights, {count}, "a weight a row"),
                writable(packed, {count, stride}, "a padded row to fill for each row"));
}

Doubles bound_gram(const BoundDataset& self, const PlanTuple& plan,
                   const std::optional<Indices>& picks, const OptionalDoubles& row_weights) {
    const PickedRows rows(self.data().X, picks);
    const Index side = self.data().X.columns + 1;
    Doubles products({side, side});
    without_gil(gram, self.context(plan), rows.block,
                shaped(row_weights, {rows.block.count}, "a weight a row"), products.mutable_data());
    return products;
}

}  // namespace

void bind_passes(py::class_<BoundDataset>& dataset) {
    dataset.def("evaluate", bound_evaluate)
        .def("score", bound_score)
        .def("column_moments", bound_moments)
        .def("pack", bound_pack, py::arg("plan"), py::arg("picks"), py::arg("row_weights"),
             py::arg("packed").noconvert())
        .def("gram", bound_gram);
}

}  // namespace gdfast
