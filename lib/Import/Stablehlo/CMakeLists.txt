mxq_library(MxqImportStablehlo USES_MLIR
  SOURCES
    ScaledDot.cpp
    StablehloToMxq.cpp
  LINKS MxqImportLinalg)
