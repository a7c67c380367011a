# Compiler settings, and the functions that declare mxq's targets.

set(min_version_GNU 16)
set(min_version_Clang 22)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${min_version_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "mxq requires GCC 16 or Clang 22, but ${CMAKE_CXX_COMPILER} is "
    "version ${CMAKE_CXX_COMPILER_VERSION}. Set CC and CXX.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Packaged LLVM has no assertions, so the default build keeps mxq's own.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
# The reference rounds after every operation.
add_compile_options(-Wall -Wextra -ffp-contract=off)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${MXQ_WERROR})

if(MXQ_SANITIZE)
  add_compile_options(-O1 -gline-tables-only -fsanitize=${MXQ_SANITIZE} -fno-sanitize-recover=all)
  # Generated code has no signatures for this check to read.
  add_compile_options(-fno-sanitize=function)
  add_link_options(-fsanitize=${MXQ_SANITIZE})
endif()

find_program(MXQ_CCACHE ccache)
if(PROJECT_IS_TOP_LEVEL AND MXQ_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The inode cache hashes the precompiled header once, and not for every file.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_INODECACHE=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime ${MXQ_CCACHE})
  add_compile_options(
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM
  ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# Parsing MLIR's headers takes most of a build, so it is done once.
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(MxqPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(MxqPrecompiled PRIVATE MxqMLIR)
target_compile_options(MxqPrecompiled PRIVATE -fno-exceptions)
target_precompile_headers(MxqPrecompiled
  PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# Applies the settings for code that includes MLIR.
function(mxq_use_mlir target)
  target_link_libraries(${target} PUBLIC MxqMLIR)
  target_compile_options(${target} PRIVATE -fno-exceptions)
  target_precompile_headers(${target} REUSE_FROM MxqPrecompiled)
  add_dependencies(${target} MxqTableGen)
endfunction()

# mxq_library(name [USES_MLIR] [INTERNAL] [NO_UNITY] SOURCES ... LINKS ...)
# Unless it is internal, MxqName is exported as Mxq::Name.
function(mxq_library name)
  cmake_parse_arguments(ARG "USES_MLIR;INTERNAL;NO_UNITY" "" "SOURCES;LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  target_include_directories(${name} PRIVATE .)
  # GCC instantiates the templates of MLIR's headers again in each translation
  # unit, which takes several times as long as a typical source's own code.
  if(MXQ_UNITY_BUILD AND NOT ARG_NO_UNITY)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  endif()
  if(ARG_USES_MLIR)
    mxq_use_mlir(${name})
  endif()
  if(NOT ARG_INTERNAL)
    mxq_export_library(${name})
  endif()
endfunction()
