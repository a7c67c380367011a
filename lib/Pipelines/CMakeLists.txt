mxq_library(MxqPipelines USES_MLIR
  SOURCES
    Dialects.cpp
    Pipelines.cpp
  LINKS
    MxqExpandMath
    MxqExpandUpstream
    MxqImportLinalg
    MxqImportNarrowFloats
    MxqImportStablehlo
    MxqImportTosa
    MxqToGPU
    MxqToLinalg
    MxqToNVVM
    MxqToROCDL
    MxqToRuntime
    MxqToUpstream
    MxqToVector)
