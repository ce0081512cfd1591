// Checks that an array is what a kernel will assume. Users' mistakes are caught earlier, in
// Python, with better words; these checks make sure that no call can read out of bounds.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>

#include "types.hpp"

namespace gdfast {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style>;
using Indices = py::array_t<Index, py::array::c_style>;

inline void require(bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(std::string("gdfast._core needs ") + what);
}

inline bool is_aligned(const py::array& array) {
    return reinterpret_cast<std::uintptr_t>(array.data()) %
               static_cast<std::size_t>(array.itemsize()) ==
           0;
}

inline const double* shaped(const Doubles& array, std::initializer_list<Index> shape,
                            const char* what) {
    require(array.ndim() == static_cast<Index>(shape.size()) && is_aligned(array) &&
                std::equal(shape.begin(), shape.end(), array.shape()),
            what);
    return array.data();
}

inline const double* shaped(const std::optional<Doubles>& array, std::initializer_list<Index> shape,
                            const char* what) {
    return array ? shaped(*array, shape, what) : nullptr;
}

inline double* writable(Doubles& array, std::initializer_list<Index> shape, const char* what) {
    shaped(array, shape, what);
    return array.mutable_data();
}

// Whether the array holds the narrow or the wide type; anything else is refused.
template <class Narrow, class Wide>
bool is_narrow(const py::array& array, const char* what) {
    const bool narrow = py::isinstance<py::array_t<Narrow>>(array);
    require((narrow || py::isinstance<py::array_t<Wide>>(array)) && is_aligned(array), what);
    return narrow;
}

inline Index stride_in_cells(const py::array& array, int axis) {
    if (array.shape(axis) == 1) return 1;
    require(array.strides(axis) % array.itemsize() == 0, "strides of whole cells");
    return array.strides(axis) / array.itemsize();
}

}  // namespace gdfast
