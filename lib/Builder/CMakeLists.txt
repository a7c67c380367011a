mxq_library(MxqBuilder USES_MLIR
  SOURCES
    Emitter.cpp
    Expr.cpp
    MemoryEmitter.cpp)
