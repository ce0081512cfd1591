// The rows of each batch: in order, or shuffled afresh each epoch.
#pragma once

#include <optional>
#include <vector>

#include "workspace.hpp"

namespace gdfast {

class RowOrder {
  public:
    // A call of `batch` may ask for this many rows, whatever the batch size.
    static constexpr Index least_window = 1024;

    RowOrder(const Kernels& kernels, Index rows, Index batch_size,
             std::optional<std::uint64_t> seed)
        : kernels_(kernels), seed_(seed), shuffle_(unkeyed_shuffle(rows)) {
        if (!seed) return;
        // A small batch prefetches the next, or 8 rows on; in a large one the first rows hardly
        // matter.
        lead_ = batch_size <= least_window ? std::max<Index>(batch_size, 8) : 0;
        window_ =
            std::min(rows, divide_up(std::max(least_window, 8 * lead_), batch_size) * batch_size);
        picks_.resize(static_cast<std::size_t>(window_ + lead_ + lookahead));
    }

    void start_epoch(Index epoch) {
        if (!seed_) return;
        set_keys(shuffle_, *seed_, epoch);
        start_ = stop_ = 0;
    }

    // Within an epoch, call it for consecutive batches.
    Block batch(Index first, Index count) {
        if (!seed_) return {first, nullptr, count, nullptr};
        if (first + count > stop_) {
            start_ = first;
            stop_ = first + window_;
            const Index known = std::min<Index>(window_ + lead_ + lookahead, shuffle_.rows - first);
            kernels_.shuffle(shuffle_, first, known, picks_.data());
        }
        const Index* picks = picks_.data() + (first - start_);
        return {first, picks, count, picks + lead_};
    }

  private:
    const Kernels& kernels_;
    std::optional<std::uint64_t> seed_;
    Shuffle shuffle_;
    Index window_ = 0, lead_ = 0, start_ = 0, stop_ = 0;
    std::vector<Index> picks_;
};

}  // namespace gdfast
