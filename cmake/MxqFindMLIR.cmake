# Locates LLVM and MLIR 22.1, and sets the variables that their packages define.
#
# MXQ_MLIR_IN_TREE is true if a host builds them in the same CMake project, by
# add_subdirectory or with mxq in LLVM_EXTERNAL_PROJECTS.

set(MXQ_MLIR_IN_TREE OFF)
if(TARGET MLIRIR)
  get_target_property(is_imported MLIRIR IMPORTED)
  if(NOT is_imported)
    set(MXQ_MLIR_IN_TREE ON)
  endif()
endif()

# Sets PREFIX_source and PREFIX_binary to the roots of the project whose
# directory lib/Name defines `target`.
function(mxq_get_project_roots prefix target)
  foreach(kind source binary)
    string(TOUPPER ${kind}_DIR property)
    get_target_property(directory ${target} ${property})
    cmake_path(GET directory PARENT_PATH directory)
    cmake_path(GET directory PARENT_PATH directory)
    set(${prefix}_${kind} ${directory} PARENT_SCOPE)
  endforeach()
endfunction()

if(MXQ_MLIR_IN_TREE)
  # After add_subdirectory, LLVM's variables are not in the host's scope.
  mxq_get_project_roots(llvm LLVMSupport)
  mxq_get_project_roots(mlir MLIRIR)
  foreach(variable LLVM_VERSION_MAJOR LLVM_VERSION_MINOR LLVM_ENABLE_RTTI LLVM_LIBRARY_DIR
      LLVM_LINK_LLVM_DYLIB LLVM_TARGETS_TO_BUILD LLVM_TOOLS_BINARY_DIR)
    get_directory_property(${variable} DIRECTORY ${llvm_binary} DEFINITION ${variable})
  endforeach()
  set(LLVM_INCLUDE_DIRS ${llvm_source}/include ${llvm_binary}/include)
  set(MLIR_INCLUDE_DIRS ${mlir_source}/include ${mlir_binary}/include)
  if(NOT "${LLVM_VERSION_MAJOR}.${LLVM_VERSION_MINOR}" VERSION_EQUAL 22.1)
    message(FATAL_ERROR "mxq requires LLVM 22.1, but ${llvm_source} is version "
      "${LLVM_VERSION_MAJOR}.${LLVM_VERSION_MINOR}.")
  endif()
else()
  # At MLIR_DIR, in a conda environment, or where Debian installs it.
  find_package(MLIR 22.1 QUIET CONFIG HINTS $ENV{CONDA_PREFIX} /usr/lib/llvm-22)
  if(NOT MLIR_FOUND)
    message(FATAL_ERROR
      "mxq needs LLVM and MLIR 22.1. On Debian, run\n"
      "  apt-get install libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools\n"
      "Elsewhere, set MLIR_DIR to the lib/cmake/mlir directory of an installation.")
  endif()
  list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
  include(TableGen)
  include(AddLLVM)
  include(AddMLIR)
endif()

set(MXQ_LLVM_TARGETS AArch64 AMDGPU NVPTX X86)
foreach(target IN LISTS MXQ_LLVM_TARGETS)
  if(NOT target IN_LIST LLVM_TARGETS_TO_BUILD)
    message(FATAL_ERROR "mxq requires the LLVM targets ${MXQ_LLVM_TARGETS}, but "
      "LLVM_TARGETS_TO_BUILD is ${LLVM_TARGETS_TO_BUILD}.")
  endif()
endforeach()
