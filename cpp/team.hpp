// Threads that live for one call. Nothing outlasts the call, so a fork or a concurrent call
// finds no shared state. Between jobs the helpers spin, which makes a job cheap enough to hand
// out for every mini-batch.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "types.hpp"

namespace gdfast {

class Team {
  public:
    // The calling thread runs `poll` now and then during a job; what it throws abandons the job.
    Team(int threads, std::function<void()> poll);
    ~Team();

    // Calls task(part, worker) for each part. Whoever is free takes the next part, so a helper
    // without a core delays nothing. The caller is worker 0. The task must not throw.
    template <class Task>
    void run(Index parts, const Task& task) {
        if (parts == 1) return task(Index{0}, 0);
        task_ = &task;
        call_ = [](const void* erased, Index part, int worker) {
            (*static_cast<const Task*>(erased))(part, worker);
        };
        run_parts(parts);
    }

  private:
    void run_parts(Index parts);
    bool take_part(int worker);
    void help(int worker);

    std::function<void()> poll_;
    std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
    std::vector<std::thread> helpers_;
    // Tickets count up across jobs, so a stale claim can never succeed.
    alignas(64) std::atomic<Index> next_ticket_{0};
    std::atomic<Index> ticket_limit_{0};
    Index first_ticket_ = 0;
    const void* task_ = nullptr;
    void (*call_)(const void*, Index, int) = nullptr;
    std::atomic<bool> abandoned_{false}, closing_{false};
    alignas(64) std::atomic<Index> finished_{0};
};

}  // namespace gdfast
