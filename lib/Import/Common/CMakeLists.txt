mxq_library(MxqImportCommon USES_MLIR
  SOURCES ImportUtils.cpp
  LINKS MxqCodegenCommon)
