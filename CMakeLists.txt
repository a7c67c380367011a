cmake_minimum_required(VERSION 4.4)
# LLVM's package runs C checks.
project(mxq VERSION 0.1.0 LANGUAGES C CXX)

# A plain `cmake` builds the parts whose dependencies it finds. A host's build
# gets only the libraries and the tools by default.
if(PROJECT_IS_TOP_LEVEL)
  find_package(GTest QUIET)
endif()
if(PROJECT_IS_TOP_LEVEL OR MXQ_BUILD_PYTHON)
  find_package(Python 3.10 QUIET
    COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
set(has_nanobind OFF)
set(has_gtest OFF)
if(PROJECT_IS_TOP_LEVEL AND nanobind_ROOT)
  set(has_nanobind ON)
endif()
if(PROJECT_IS_TOP_LEVEL AND GTest_FOUND)
  set(has_gtest ON)
endif()

option(MXQ_BUILD_PYTHON "Build the Python package" ${has_nanobind})
option(MXQ_BUILD_TESTS "Build the tests" ${has_gtest})
option(MXQ_STATIC_LLVM "Link LLVM in, as the wheel does" OFF)
option(MXQ_LINK_COMPONENTS "Link MLIR's component libraries, not libMLIR.so" OFF)
option(MXQ_UNITY_BUILD "Compile several sources of a library together" ON)
option(MXQ_WERROR "Make warnings errors" OFF)
set(MXQ_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")
message(STATUS "mxq: Python package ${MXQ_BUILD_PYTHON}, tests ${MXQ_BUILD_TESTS}")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(MxqFindMLIR)
include(MxqInstall)
include(MxqLinkMLIR)
include(MxqTargets)

add_subdirectory(include/mxq)
add_subdirectory(lib)
add_subdirectory(tools)
if(MXQ_INSTALL)
  mxq_install_package()
endif()
if(MXQ_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(MXQ_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(benchmark)
endif()
