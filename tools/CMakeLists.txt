mxq_library(MxqTools USES_MLIR INTERNAL
  SOURCES Arguments.cpp CompileTool.cpp Driver.cpp Npy.cpp OptTool.cpp RunTool.cpp Timing.cpp
  LINKS MxqCompiler)
target_include_directories(MxqTools INTERFACE .)
if(MXQ_LINK_COMPONENTS)
  # mxq-opt registers all of upstream, which the other tools should not link.
  set_property(SOURCE OptTool.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(MxqTools PRIVATE MLIROptLib MLIRRegisterAllDialects
    MLIRRegisterAllExtensions MLIRRegisterAllPasses)
endif()

foreach(tool mxq-compile mxq-opt mxq-run)
  add_executable(${tool} ${tool}.cpp)
  target_link_libraries(${tool} PRIVATE MxqTools)
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  add_executable(Mxq::${tool} ALIAS ${tool})
  if(MXQ_INSTALL)
    install(TARGETS ${tool} EXPORT Mxq)
  endif()
endforeach()
target_compile_definitions(mxq-compile PRIVATE
  MXQ_RUNTIME_ARCHIVE="${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:MxqRuntime>")

# A plugin must share its host's MLIR.
if(NOT MXQ_STATIC_LLVM AND NOT MXQ_LINK_COMPONENTS)
  add_library(MxqPlugin MODULE Plugin.cpp)
  add_dependencies(MxqPlugin MxqTableGen)
  target_link_libraries(MxqPlugin PRIVATE MxqPipelines)
  target_compile_definitions(MxqPlugin PRIVATE MXQ_VERSION="${PROJECT_VERSION}")
  set_target_properties(MxqPlugin PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}
    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS MxqPlugin DESTINATION lib)
endif()
