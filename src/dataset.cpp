#include "dataset.hpp"

#include "dispatch.hpp"

namespace gdfast {
namespace {

constexpr Index most_threads = 4096, most_rows = Index{1} << 48;

Matrix view(const py::array& X) {
    require(X.ndim() == 2 && X.size() > 0 && X.shape(0) < most_rows, "a 2-D X with cells in it");
    Matrix matrix{};
    matrix.float32 = is_narrow<float, double>(X, "an aligned float32 or float64 X");
    matrix.values = X.data();
    matrix.rows = X.shape(0);
    matrix.columns = X.shape(1);
    const Index down = stride_in_cells(X, 0), across = stride_in_cells(X, 1);
    require(down == 1 || across == 1, "X with contiguous rows or columns");
    matrix.layout = across == 1 ? Layout::row_major : Layout::column_major;
    matrix.stride = across == 1 ? down : across;
    return matrix;
}

template <class Position>
void check_positions(const Matrix& X, Index entries) {
    using Unsigned = std::make_unsigned_t<Position>;
    const auto* starts = static_cast<const Position*>(X.row_starts);
    require(
        starts[0] == 0 && starts[X.rows] <= entries && std::is_sorted(starts, starts + X.rows + 1),
        "row starts (indptr) that rise from 0 to at most the number of entries");
    const auto* columns = static_cast<const Unsigned*>(X.indices);
    const auto limit =
        static_cast<Unsigned>(std::min<Index>(X.columns, std::numeric_limits<Position>::max()));
    Unsigned outside = 0;
    for (Index entry = 0, stop = starts[X.rows]; entry < stop; ++entry)
        outside |= columns[entry] >= limit;
    require(!outside, "column indices within the matrix");
}

Matrix view(const SparseArrays& X) {
    const auto& [values, indices, row_starts, columns] = X;
    for (const py::array* array : {&values, &indices, &row_starts}) {
        require(array->ndim() == 1 && (array->flags() & py::array::c_style),
                "contiguous 1-D sparse arrays");
    }
    require(row_starts.size() > 1 && columns > 0 && columns < most_rows,
            "a sparse X with cells in it");
    Matrix matrix{};
    matrix.layout = Layout::sparse;
    matrix.float32 = is_narrow<float, double>(values, "aligned float32 or float64 values");
    matrix.int64_indices =
        !is_narrow<std::int32_t, std::int64_t>(indices, "int32 or int64 indices");
    require(matrix.int64_indices !=
                is_narrow<std::int32_t, std::int64_t>(row_starts, "integer row starts"),
            "indices and row starts of one type");
    matrix.values = values.data();
    matrix.indices = indices.data();
    matrix.row_starts = row_starts.data();
    matrix.rows = row_starts.size() - 1;
    matrix.columns = columns;
    const auto check =
        matrix.int64_indices ? check_positions<std::int64_t> : check_positions<std::int32_t>;
    check(matrix, std::min(values.size(), indices.size()));
    return matrix;
}

Table view(const OptionalArray& table, Index rows) {
    if (!table) return {};
    const bool flat = table->ndim() == 1;
    require((flat || table->ndim() == 2) && table->shape(0) == rows && table->size() > 0,
            "y, weight and offset with a row for each row of X");
    return {table->data(), is_narrow<float, double>(*table, "aligned float32 or float64 tables"),
            flat ? 1 : table->shape(1), stride_in_cells(*table, 0),
            flat ? 0 : stride_in_cells(*table, 1)};
}

void run_signal_handlers() {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

BoundDataset::BoundDataset(const std::string& instruction_set, Features X, OptionalArray y,
                           OptionalArray weight, OptionalArray offset)
    : kernels_(&kernels_for(instruction_set)),
      X_(std::move(X)),
      y_(std::move(y)),
      weight_(std::move(weight)),
      offset_(std::move(offset)) {
    const Matrix matrix = std::visit([](const auto& arrays) { return view(arrays); }, X_);
    data_ = {matrix, view(y_, matrix.rows), view(weight_, matrix.rows), view(offset_, matrix.rows)};
}

BoundDataset BoundDataset::standardised(const Doubles& shift, const Doubles& scale) const {
    const Index columns = data_.X.columns;
    const double* shifts = shaped(shift, {columns}, "a shift for each column");
    const double* scales = shaped(scale, {columns}, "a scale for each column");
    BoundDataset copy = *this;
    copy.shift_and_scale_ = std::make_shared<Panels>(1, 2, columns);
    copy.data_.X.shift = copy.shift_and_scale_->row(0);
    copy.data_.X.scale = copy.shift_and_scale_->row(1);
    std::copy_n(shifts, columns, copy.shift_and_scale_->row(0));
    std::copy_n(scales, columns, copy.shift_and_scale_->row(1));
    return copy;
}

Context BoundDataset::context(const PlanTuple& plan) const {
    const auto [block_rows, part_rows, threads] = plan;
    for (const Index rows : {block_rows, part_rows}) {
        require(rows > 0 && rows <= most_rows && rows % padding == 0,
                "blocks and parts of whole vectors");
    }
    require(threads >= 1 && threads <= most_threads, "1 to 4096 threads");
    return {*kernels_, data_, {block_rows, part_rows, threads}, run_signal_handlers};
}

}  // namespace gdfast
