#include "dispatch.hpp"

#include <stdexcept>
#include <utility>

namespace gdfast {

extern const Kernels kernels_baseline, kernels_avx2, kernels_avx512;

namespace {

using Builds = std::vector<std::pair<std::string, const Kernels*>>;

Builds find_usable_builds() {
    Builds builds;
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq")) {
        builds.emplace_back("avx512", &kernels_avx512);
    }
    if (avx2) builds.emplace_back("avx2", &kernels_avx2);
#endif
#if defined(__aarch64__)
    builds.emplace_back("neon", &kernels_baseline);  // every 64-bit Arm CPU has it
#else
    builds.emplace_back("baseline", &kernels_baseline);
#endif
    return builds;
}

const Builds& usable_builds() {
    static const Builds builds = find_usable_builds();
    return builds;
}

}  // namespace

std::vector<std::string> instruction_sets() {
    std::vector<std::string> names;
    for (const auto& build : usable_builds()) names.push_back(build.first);
    return names;
}

const Kernels& kernels_for(const std::string& instruction_set) {
    std::string usable;
    for (const auto& [name, kernels] : usable_builds()) {
        if (name == instruction_set) return *kernels;
        usable += (usable.empty() ? "" : ", ") + name;
    }
    throw std::invalid_argument("this CPU cannot run the instruction set '" + instruction_set +
                                "'; it can run: " + usable);
}

}  // namespace gdfast
