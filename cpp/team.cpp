#include "team.hpp"

#include <exception>
#include <system_error>
#include <utility>

namespace gdfast {
namespace {

constexpr auto poll_interval = std::chrono::milliseconds(50);
constexpr int spins_before_yield = 256;

void wait_a_moment(int spins) {
    if (spins >= spins_before_yield) return std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

}  // namespace

Team::Team(int threads, std::function<void()> poll) : poll_(std::move(poll)) {
    helpers_.reserve(static_cast<std::size_t>(threads - 1));
    try {
        for (int worker = 1; worker < threads; ++worker)
            helpers_.emplace_back(&Team::help, this, worker);
    } catch (const std::system_error&) {
        // The system allows no more threads. Fewer give the same result.
    }
}

Team::~Team() {
    closing_.store(true, std::memory_order_relaxed);
    for (std::thread& helper : helpers_) helper.join();
}

bool Team::take_part(int worker) {
    Index ticket = next_ticket_.load(std::memory_order_relaxed);
    do {
        if (ticket >= ticket_limit_.load(std::memory_order_acquire)) return false;
    } while (!next_ticket_.compare_exchange_weak(ticket, ticket + 1, std::memory_order_relaxed));
    if (!abandoned_.load(std::memory_order_relaxed)) call_(task_, ticket - first_ticket_, worker);
    finished_.fetch_add(1, std::memory_order_release);
    return true;
}

void Team::help(int worker) {
    for (int spins = 0; !closing_.load(std::memory_order_relaxed);) {
        spins = take_part(worker) ? 0 : spins + (spins < spins_before_yield);
        if (spins) wait_a_moment(spins);
    }
}

void Team::run_parts(Index parts) {
    first_ticket_ = ticket_limit_.load(std::memory_order_relaxed);
    const Index limit = first_ticket_ + parts;
    ticket_limit_.store(limit, std::memory_order_release);
    std::exception_ptr failure;
    while (take_part(0)) {
        const auto now = std::chrono::steady_clock::now();
        if (failure || now - last_poll_ < poll_interval) continue;
        last_poll_ = now;
        try {
            poll_();
        } catch (...) {
            failure = std::current_exception();
            abandoned_.store(true, std::memory_order_relaxed);
        }
    }
    for (int spins = 0; finished_.load(std::memory_order_acquire) != limit;) {
        wait_a_moment(spins += spins < spins_before_yield);
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace gdfast
