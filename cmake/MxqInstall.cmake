# The installed package, which `find_package(Mxq)` finds.

include(CMakePackageConfigHelpers)

# mxq-compile looks for the runtime in ../lib, as in the build.
set(CMAKE_INSTALL_LIBDIR lib)
set(package_dir lib/cmake/Mxq)

# The package would have to export a host's own build of MLIR, so it is left out.
set(MXQ_INSTALL ON)
if(MXQ_MLIR_IN_TREE)
  set(MXQ_INSTALL OFF)
endif()

# Provides MxqName as Mxq::Name, to a host in the same build and in the package.
function(mxq_export_library name)
  string(REGEX REPLACE "^Mxq" "" short ${name})
  add_library(Mxq::${short} ALIAS ${name})
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  if(NOT MXQ_INSTALL)
    return()
  endif()
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${short})
  # The runtime stands alone, for programs that have no LLVM.
  set(group Mxq)
  if(short STREQUAL Runtime)
    set(group MxqRuntime)
  endif()
  install(TARGETS ${name} EXPORT ${group} INCLUDES DESTINATION include)
endfunction()

function(mxq_install_package)
  foreach(group Mxq MxqRuntime)
    install(EXPORT ${group} NAMESPACE Mxq:: FILE ${group}Targets.cmake DESTINATION ${package_dir})
  endforeach()
  install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN MxqOps.cpp.inc
    PATTERN CMakeFiles EXCLUDE PATTERN docs EXCLUDE)
  configure_file(cmake/MxqConfig.cmake.in package/MxqConfig.cmake @ONLY)
  write_basic_package_version_file(package/MxqConfigVersion.cmake
    COMPATIBILITY SameMinorVersion)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
endfunction()
