# A host that builds LLVM and MLIR itself, and mxq with them:
#   cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DLLVM_PROJECT=path/to/llvm-project
cmake_minimum_required(VERSION 4.4)
project(in-tree LANGUAGES C CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(LLVM_ENABLE_PROJECTS mlir CACHE STRING "")
set(LLVM_TARGETS_TO_BUILD "AArch64;AMDGPU;NVPTX;X86" CACHE STRING "")
set(LLVM_INCLUDE_TESTS OFF CACHE BOOL "")
add_subdirectory(${LLVM_PROJECT}/llvm llvm EXCLUDE_FROM_ALL)
add_subdirectory(../../.. mxq EXCLUDE_FROM_ALL)

add_executable(nn-opt ../nn-opt.cpp)
target_link_libraries(nn-opt PRIVATE Mxq::Pipelines MLIROptLib)
