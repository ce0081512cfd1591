// How a stored cell is read.
#pragma once

#include "simd.hpp"

namespace gdfast {
namespace {

enum class Reading { raw, standardised, squared };

// `column` reads the shift or the scale for the cell: it is not called for raw cells.
template <Reading reading, class Number, class Column>
GDFAST_INLINE Number read_cell(Number cell, const double* shift, const double* scale,
                               Column column) {
    if constexpr (reading == Reading::raw) return cell;
    const Number standardised = (cell - column(shift)) * column(scale);
    return reading == Reading::squared ? standardised * standardised : standardised;
}

GDFAST_INLINE Index row_number(const Block& block, Index i) {
    return block.picks ? block.picks[i] : block.first + i;
}

}  // namespace
}  // namespace gdfast
