// A checked view of Python's arrays, which it keeps alive.
#pragma once

#include <tuple>
#include <variant>

#include "arrays.hpp"
#include "workspace.hpp"

namespace gdfast {

// Values, column indices, row starts and the number of columns.
using SparseArrays = std::tuple<py::array, py::array, py::array, Index>;
using Features = std::variant<SparseArrays, py::array>;
using OptionalArray = std::optional<py::array>;
using PlanTuple = std::tuple<Index, Index, int>;

class BoundDataset {
  public:
    BoundDataset(const std::string& instruction_set, Features X, OptionalArray y,
                 OptionalArray weight, OptionalArray offset);

    // The same data, read as (x - shift) * scale.
    BoundDataset standardised(const Doubles& shift, const Doubles& scale) const;

    // Its `poll` lets Python's signal handlers run.
    Context context(const PlanTuple& plan) const;

    const Kernels& kernels() const { return *kernels_; }
    const Dataset& data() const { return data_; }

  private:
    const Kernels* kernels_;
    Features X_;
    OptionalArray y_, weight_, offset_;
    std::shared_ptr<Panels> shift_and_scale_;
    Dataset data_{};
};

}  // namespace gdfast
