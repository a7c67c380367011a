mxq_library(MxqCodegenGPU USES_MLIR
  SOURCES
    DecodedRoute.cpp
    Dequantize.cpp
    Dispatch.cpp
    Feed.cpp
    FoldedRoute.cpp
    GpuEmitter.cpp
    Linalg.cpp
    Matmul.cpp
    Module.cpp
    NativeRoute.cpp
    Quantize.cpp
    Ring.cpp
    Route.cpp
    RunGrid.cpp
    RunReader.cpp
    Stage.cpp
    StreamedKernel.cpp
    TensorMemoryKernel.cpp
    TiledKernel.cpp
    WarpKernel.cpp
  LINKS MxqCodegenCommon)
