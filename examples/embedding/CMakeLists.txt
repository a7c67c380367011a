cmake_minimum_required(VERSION 4.4)
project(embedding LANGUAGES C CXX)

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Mxq 0.1 REQUIRED CONFIG)

# A compiler with a dialect of its own.
add_executable(nn-opt nn-opt.cpp)
target_link_libraries(nn-opt PRIVATE Mxq::Pipelines)

# A C program, with a model compiled into it. It links no LLVM.
add_custom_command(OUTPUT mlp.o mlp.h
  COMMAND Mxq::mxq-compile ${PROJECT_SOURCE_DIR}/mlp.mlir -o mlp.o
  DEPENDS mlp.mlir)
add_executable(run-mlp run-mlp.c ${PROJECT_BINARY_DIR}/mlp.o)
target_include_directories(run-mlp PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(run-mlp PRIVATE Mxq::Runtime)

# A C program that compiles as it runs.
add_executable(jit jit.c)
target_link_libraries(jit PRIVATE Mxq::CAPI)
