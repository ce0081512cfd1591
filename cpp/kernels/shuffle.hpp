// The rows at a run of positions in an epoch's order.
#pragma once

#include "../types.hpp"

namespace gdfast {
namespace {

__attribute__((flatten)) void shuffled_rows(const Shuffle& given, Index first, Index count,
                                            Index* rows) {
    Shuffle shuffle = given;
    for (Index i = 0; i < count; ++i) rows[i] = first + i;
    for (int sweeps = sweeps_of(shuffle); sweeps > 0; --sweeps) {
        // The rare walk back into range is kept out of the first loop, so that it vectorises.
        for (Index i = 0; i < count; ++i) rows[i] = permute(shuffle, rows[i]);
        for (Index i = 0; i < count; ++i) {
            while (rows[i] >= shuffle.rows) rows[i] = permute(shuffle, rows[i]);
        }
        next_sweep(shuffle);
    }
}

}  // namespace
}  // namespace gdfast
