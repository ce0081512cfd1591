// The methods of gdfast._core.Dataset, and the argument checks that they share.
#pragma once

#include "dataset.hpp"
#include "row_sums.hpp"

namespace gdfast {

// The name, the model columns in a group, and two parameters for each model column.
using LossTuple = std::tuple<std::string, Index, Doubles>;

inline Index model_columns(const BoundDataset& self, const Doubles& weights) {
    require(weights.ndim() == 2 && weights.shape(0) > 0, "2-D weights");
    shaped(weights, {weights.shape(0), self.data().X.columns + 1},
           "a weight for each column, then the intercept");
    return weights.shape(0);
}

inline Objective objective_of(const BoundDataset& self, const LossTuple& loss, Index count) {
    const auto& [name, classes, parameters] = loss;
    const LossStages stages = self.kernels().loss(name.c_str());
    require(stages.block, "the name of a loss");
    require(self.data().y.values, "y");
    require(classes > 0 && count % classes == 0, "whole groups of classes");
    return {stages,
            {classes, shaped(parameters, {count, 2}, "two loss parameters a model column")}};
}

void bind_passes(py::class_<BoundDataset>&);
void bind_descend(py::class_<BoundDataset>&);

}  // namespace gdfast
