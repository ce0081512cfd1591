// Compiled once for each instruction set; GDFAST_KERNELS names the one symbol that it exports.
#include "../kernels.hpp"

#include "dense.hpp"
#include "gram.hpp"
#include "loss_stage.hpp"
#include "shuffle.hpp"
#include "sparse.hpp"
#include "update_stage.hpp"

namespace gdfast {
namespace {

template <class Cell, Reading reading>
StorageStages stages_for_layout(const Matrix& X) {
    if (X.layout == Layout::row_major) return RowMajor<Cell, reading>::stages(X.columns);
    if (X.layout == Layout::column_major) return ColumnMajor<Cell, reading>::stages;
    return X.int64_indices ? Sparse<Cell, std::int64_t, reading>::stages
                           : Sparse<Cell, std::int32_t, reading>::stages;
}

template <class Cell>
StorageStages stages_for_reading(const Matrix& X, Cells cells) {
    if (cells == Cells::squared) return stages_for_layout<Cell, Reading::squared>(X);
    return X.shift ? stages_for_layout<Cell, Reading::standardised>(X)
                   : stages_for_layout<Cell, Reading::raw>(X);
}

StorageStages storage(const Matrix& X, Cells cells) {
    return X.float32 ? stages_for_reading<float>(X, cells) : stages_for_reading<double>(X, cells);
}

LossStages loss(const char* name) { return find_loss(name, SingleScoreLosses{}); }
UpdateStage rule(const char* name) { return find_update(name, Rules{}); }

}  // namespace

extern const Kernels GDFAST_KERNELS;
const Kernels GDFAST_KERNELS{storage, loss, rule, rescale, add_gram, shuffled_rows};

}  // namespace gdfast
