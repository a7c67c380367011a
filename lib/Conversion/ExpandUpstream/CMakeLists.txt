mxq_library(MxqExpandUpstream USES_MLIR
  SOURCES
    ControlFlow.cpp
    TensorOps.cpp
    VectorOps.cpp
  LINKS MxqCodegenCommon)
