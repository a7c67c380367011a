mxq_library(MxqToGPU USES_MLIR
  SOURCES MxqToGPU.cpp
  LINKS MxqCodegenGPU)
