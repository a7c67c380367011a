mxq_library(MxqToVector USES_MLIR
  SOURCES
    CodecPatterns.cpp
    DotPatterns.cpp
    LowerVectorOps.cpp
    MxqToVector.cpp
  LINKS MxqCodegenCPU)
