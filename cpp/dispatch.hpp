// Which builds of the kernels this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "kernels.hpp"

namespace gdfast {

// Best first.
std::vector<std::string> instruction_sets();

// Throws std::invalid_argument unless `instruction_sets` lists the name.
const Kernels& kernels_for(const std::string& instruction_set);

}  // namespace gdfast
