mxq_library(MxqCAPI USES_MLIR
  SOURCES
    CAPI.cpp
    Dialect.cpp
    Validation.cpp
  LINKS MxqCompiler)
