// What every pass needs: the split of rows into parts and blocks, and padded memory.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>
#include <new>

#include "kernels.hpp"

namespace gdfast {

// Parts are summed apart and then added in order. They follow from the data's shape alone, so
// the thread count never changes a bit of the result.
struct Plan {
    Index block_rows, part_rows;  // multiples of `padding`
    int threads;
};

struct Context {
    const Kernels& kernels;
    Dataset data;
    Plan plan;
    std::function<void()> poll;
};

constexpr Index divide_up(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index padded(Index count) { return divide_up(count, padding) * padding; }

inline Block all_rows(const Matrix& X) { return {0, nullptr, X.rows, nullptr}; }

inline Block sub_block(const Block& rows, Index start, Index most) {
    const Index count = std::min(most, rows.count - start);
    if (!rows.picks) return {rows.first + start, nullptr, count, nullptr};
    const bool is_last = start + count == rows.count;
    return {rows.first + start, rows.picks + start, count,
            is_last ? rows.upcoming : rows.picks + start + count};
}

// Calls visit(block, start) for each block of the rows.
template <class Visit>
void for_blocks(const Block& rows, Index block_rows, Visit visit) {
    for (Index start = 0; start < rows.count; start += block_rows) {
        visit(sub_block(rows, start, block_rows), start);
    }
}

// `copies` panels of one shape, each starting on a cache line.
class Panels {
  public:
    enum Contents { zeros, undefined };

    Panels(Index copies, Index count, Index length, Contents contents = zeros)
        : count_(count), stride_(padded(length)) {
        Index cells;
        if (__builtin_mul_overflow(count, stride_, &cells) ||
            __builtin_mul_overflow(cells, copies, &cells) || cells > (Index{1} << 56)) {
            throw std::bad_alloc();
        }
        const auto bytes = static_cast<std::size_t>(cells + padding) * sizeof(double);
        memory_.reset(static_cast<double*>(std::aligned_alloc(padding * sizeof(double), bytes)));
        if (!memory_) throw std::bad_alloc();
        if (contents == zeros) std::fill_n(memory_.get(), cells, 0.0);
    }

    // A padded copy of `count` rows of `length` numbers.
    Panels(const double* rows, Index count, Index length) : Panels(1, count, length) {
        for (Index c = 0; c < count; ++c) std::copy_n(rows + c * length, length, row(c));
    }

    Panel operator[](Index copy) const { return {row(copy * count_), count_, stride_}; }
    double* row(Index c) const { return memory_.get() + c * stride_; }

    // Writes the first panel without its padding.
    void copy_to(double* rows, Index length) const {
        for (Index c = 0; c < count_; ++c) std::copy_n(row(c), length, rows + c * length);
    }

  private:
    struct Free {
        void operator()(double* memory) const { std::free(memory); }
    };
    Index count_, stride_;
    std::unique_ptr<double, Free> memory_;
};

inline void clear(const Panel& panel) {
    std::fill_n(panel.values, panel.count * panel.stride, 0.0);
}

}  // namespace gdfast
