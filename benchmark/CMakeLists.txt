add_library(MxqRoofline MODULE EXCLUDE_FROM_ALL Roofline.cpp)
target_compile_options(MxqRoofline PRIVATE -O2 -march=native)
target_link_libraries(MxqRoofline PRIVATE MxqRuntime)
set_target_properties(MxqRoofline PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_executable(mxq-interfaces EXCLUDE_FROM_ALL Interfaces.cpp)
target_link_libraries(mxq-interfaces PRIVATE MxqCAPI ${CMAKE_DL_LIBS})
