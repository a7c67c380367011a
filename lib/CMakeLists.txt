# Each library may use only those above it.

find_package(Threads REQUIRED)

mxq_library(MxqRuntime
  SOURCES
    Runtime/Call.cpp
    Runtime/CpuFeatures.cpp
    Runtime/Driver.cpp
    Runtime/DriverDevice.cpp
    Runtime/HostMemory.cpp
    Runtime/Interrupt.cpp
    Runtime/Library.cpp
    Runtime/Symbols.cpp
    Runtime/TensorMap.cpp
    Runtime/ThreadPool.cpp
    Runtime/UsableCpus.cpp
  LINKS Threads::Threads ${CMAKE_DL_LIBS})

mxq_library(MxqFormat
  SOURCES
    Format/Array.cpp
    Format/Encoding.cpp
    Format/Format.cpp
    Format/Layout.cpp
    Format/Reference/Check.cpp
    Format/Reference/Dequantize.cpp
    Format/Reference/Quantize.cpp
    Format/Reference/Rows.cpp
    Format/Shape.cpp
    Format/Tensor.cpp
  LINKS MxqLLVM MxqRuntime)

mxq_library(MxqTarget
  SOURCES
    Target/BackEnd.cpp
    Target/CodeCache.cpp
    Target/CpuTarget.cpp
    Target/Files.cpp
    Target/GpuRoute.cpp
    Target/GpuTarget.cpp
    Target/LoadedCode.cpp
    Target/MachineCode.cpp
    Target/Toolchain.cpp
  LINKS MxqFormat)
target_compile_definitions(MxqTarget PRIVATE
  MXQ_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}" MXQ_VERSION="${PROJECT_VERSION}")

mxq_library(MxqSimulator
  SOURCES
    Simulator/Amd.cpp
    Simulator/Async.cpp
    Simulator/Block.cpp
    Simulator/Instrument.cpp
    Simulator/Memory.cpp
    Simulator/Models.cpp
    Simulator/Nvidia.cpp
    Simulator/OrderedMemory.cpp
    Simulator/Simulator.cpp
    Simulator/Tcgen05.cpp
    Simulator/Traffic.cpp
    Simulator/Wgmma.cpp
  LINKS MxqTarget)

mxq_library(MxqEmitter USES_MLIR
  SOURCES Emitter/Emitter.cpp Emitter/Expr.cpp)

mxq_library(MxqDialect USES_MLIR
  SOURCES
    Dialect/IR/CheckOps.cpp
    Dialect/IR/CodeOps.cpp
    Dialect/IR/HostTypes.cpp
    Dialect/IR/Interfaces.cpp
    Dialect/IR/MxqDialect.cpp
    Dialect/IR/MxqTypes.cpp
    Dialect/IR/PartOps.cpp
    Dialect/IR/TensorOps.cpp
  LINKS MxqFormat)

mxq_library(MxqTransforms USES_MLIR
  SOURCES
    Dialect/Transforms/AliasSets.cpp
    Dialect/Transforms/Bufferize.cpp
    Dialect/Transforms/CheckEmitter.cpp
    Dialect/Transforms/Constants.cpp
    Dialect/Transforms/Decompose.cpp
    Dialect/Transforms/DecomposeOps.cpp
    Dialect/Transforms/FreeEarly.cpp
    Dialect/Transforms/FuseElementwise.cpp
    Dialect/Transforms/HoistInvariants.cpp
    Dialect/Transforms/HoistPacking.cpp
    Dialect/Transforms/InsertChecks.cpp
    Dialect/Transforms/Plan.cpp
    Dialect/Transforms/Tiling.cpp
    Dialect/Transforms/Workarounds.cpp
  LINKS MxqDialect MxqEmitter MxqTarget)

mxq_library(MxqCodegen USES_MLIR
  SOURCES
    Codegen/CPU/ByteDot.cpp
    Codegen/CPU/Dequantize.cpp
    Codegen/CPU/Dot.cpp
    Codegen/CPU/Elementwise.cpp
    Codegen/CPU/Finisher.cpp
    Codegen/CPU/FloatDot.cpp
    Codegen/CPU/Fusion.cpp
    Codegen/CPU/IntegerDot.cpp
    Codegen/CPU/KernelEmitter.cpp
    Codegen/CPU/Lookup.cpp
    Codegen/CPU/Matmul.cpp
    Codegen/CPU/Quantize.cpp
    Codegen/CPU/Repack.cpp
    Codegen/CPU/RowReader.cpp
    Codegen/CPU/Span.cpp
    Codegen/Codec.cpp
    Codegen/Contract.cpp
    Codegen/Fusion.cpp
    Codegen/GPU/DecodedRoute.cpp
    Codegen/GPU/Dequantize.cpp
    Codegen/GPU/Dispatch.cpp
    Codegen/GPU/Feed.cpp
    Codegen/GPU/FoldedRoute.cpp
    Codegen/GPU/GpuEmitter.cpp
    Codegen/GPU/Linalg.cpp
    Codegen/GPU/Matmul.cpp
    Codegen/GPU/Module.cpp
    Codegen/GPU/NativeRoute.cpp
    Codegen/GPU/Quantize.cpp
    Codegen/GPU/Ring.cpp
    Codegen/GPU/Route.cpp
    Codegen/GPU/RunGrid.cpp
    Codegen/GPU/RunReader.cpp
    Codegen/GPU/Stage.cpp
    Codegen/GPU/StreamedKernel.cpp
    Codegen/GPU/TensorMemoryKernel.cpp
    Codegen/GPU/TiledKernel.cpp
    Codegen/GPU/WarpKernel.cpp
    Codegen/Import.cpp
    Codegen/MemoryEmitter.cpp
    Codegen/Operand.cpp
    Codegen/ScaleRules.cpp
    Codegen/Sharing.cpp
    Codegen/Tensors.cpp
  LINKS MxqTransforms)

mxq_library(MxqConversion USES_MLIR
  SOURCES
    Conversion/ExpandMath/ExpandMath.cpp
    Conversion/ExpandMath/Functions.cpp
    Conversion/ExpandUpstream/ControlFlow.cpp
    Conversion/ExpandUpstream/TensorOps.cpp
    Conversion/ExpandUpstream/VectorOps.cpp
    Conversion/LinalgToMxq/Contraction.cpp
    Conversion/LinalgToMxq/Dequantizer.cpp
    Conversion/LinalgToMxq/LinalgToMxq.cpp
    Conversion/LinalgToMxq/LoopNest.cpp
    Conversion/LinalgToMxq/Quantizer.cpp
    Conversion/LinalgToMxq/Tracer.cpp
    Conversion/MxqToLinalg/MxqToLinalg.cpp
    Conversion/MxqToNVVM/MxqToNVVM.cpp
    Conversion/MxqToROCDL/Atoms.cpp
    Conversion/MxqToROCDL/Copies.cpp
    Conversion/MxqToROCDL/MxqToROCDL.cpp
    Conversion/MxqToRuntime/CInterface.cpp
    Conversion/MxqToRuntime/Checks.cpp
    Conversion/MxqToRuntime/DeviceCode.cpp
    Conversion/MxqToRuntime/MxqToRuntime.cpp
    Conversion/MxqToRuntime/OwnResults.cpp
    Conversion/MxqToRuntime/RuntimeCalls.cpp
    Conversion/MxqToRuntime/VerifyLowered.cpp
    Conversion/MxqToUpstream/Linalg.cpp
    Conversion/MxqToUpstream/MxqToUpstream.cpp
    Conversion/MxqToUpstream/Tosa.cpp
    Conversion/MxqToVector/MxqToVector.cpp
    Conversion/NarrowToBytes/Arithmetic.cpp
    Conversion/NarrowToBytes/Boundaries.cpp
    Conversion/NarrowToBytes/NarrowToBytes.cpp
    Conversion/StablehloToMxq/ScaledDot.cpp
    Conversion/StablehloToMxq/StablehloToMxq.cpp
    Conversion/TosaToMxq/TosaToMxq.cpp
  LINKS MxqCodegen)

mxq_library(MxqPipelines USES_MLIR
  SOURCES Pipelines/Dialects.cpp Pipelines/Pipelines.cpp
  LINKS MxqConversion)

mxq_library(MxqCompiler USES_MLIR
  SOURCES
    Compiler/Arguments.cpp
    Compiler/CHeader.cpp
    Compiler/Checker.cpp
    Compiler/ErrorProfile.cpp
    Compiler/FatalErrors.cpp
    Compiler/FoldConstants.cpp
    Compiler/Function.cpp
    Compiler/KernelCache.cpp
    Compiler/Kernels.cpp
    Compiler/Library.cpp
    Compiler/Limits.cpp
    Compiler/Module.cpp
    Compiler/Operators.cpp
    Compiler/Place.cpp
    Compiler/Program.cpp
    Compiler/SharedTensor.cpp
    Compiler/Tuner.cpp
  LINKS MxqPipelines MxqSimulator)

mxq_library(MxqCAPI USES_MLIR
  SOURCES CAPI/CAPI.cpp CAPI/Dialect.cpp CAPI/Validation.cpp
  LINKS MxqCompiler)
