mxq_library(MxqExpandMath USES_MLIR
  SOURCES
    ExpandMath.cpp
    Functions.cpp
  LINKS MxqCodegenCommon)
