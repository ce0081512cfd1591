cmake_minimum_required(VERSION 3.20...4.0)
project(gdfast LANGUAGES CXX)

option(GDFAST_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could inline one instruction set's code into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -fno-math-errno
                    $<$<BOOL:${GDFAST_WERROR}>:-Werror>)

pybind11_add_module(_core
  src/module.cpp src/dataset.cpp src/bind_passes.cpp src/bind_descend.cpp
  cpp/descend.cpp cpp/dispatch.cpp cpp/passes.cpp cpp/team.cpp)
target_include_directories(_core PRIVATE cpp)
target_link_libraries(_core PRIVATE Threads::Threads)

function(add_kernels instruction_set)
  set(target kernels_${instruction_set})
  add_library(${target} OBJECT cpp/kernels/kernels.cpp)
  target_compile_definitions(${target} PRIVATE GDFAST_KERNELS=${target})
  target_compile_options(${target} PRIVATE -ffp-contract=fast ${ARGN})
  target_link_libraries(_core PRIVATE ${target})
endfunction()

add_kernels(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" GDFAST_X86_64)
if(GDFAST_X86_64)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx2 -mfma -mavx512f -mavx512vl -mavx512dq)
endif()

install(TARGETS _core DESTINATION gdfast)
