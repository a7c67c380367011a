mxq_library(MxqToUpstream USES_MLIR
  SOURCES
    Linalg.cpp
    MxqToUpstream.cpp
    Tosa.cpp
  LINKS MxqCodegenCommon)
