mxq_library(MxqImportNarrowFloats USES_MLIR
  SOURCES
    Arithmetic.cpp
    Boundaries.cpp
    NarrowToBytes.cpp
  LINKS MxqImportCommon)
