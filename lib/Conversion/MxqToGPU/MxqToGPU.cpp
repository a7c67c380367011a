//===- MxqToGPU.cpp - Generates kernels over tile ops ---------------------===//

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "mxq/Codegen/GPU/Kernels.h"
#include "mxq/Conversion/Passes.h"
#include "mxq/Dialect/Transforms/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_GENERATEGPUKERNELSPASS
#include "mxq/Conversion/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

namespace {
struct GenerateGpuKernelsPass
    : mxq::impl::GenerateGpuKernelsPassBase<GenerateGpuKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<GpuTarget> gpuTarget =
        lookupTarget<GpuTarget>(getOperation(), target);
    if (!gpuTarget || failed(gpugen::emitKernels(getOperation(), *gpuTarget)))
      return signalPassFailure();
    // The generators repeat constants and index arithmetic.
    OpPassManager cleanup(gpu::GPUModuleOp::getOperationName());
    cleanup.addPass(createCanonicalizerPass());
    cleanup.addPass(createCSEPass());
    for (auto kernels : getOperation().getOps<gpu::GPUModuleOp>())
      if (failed(runPipeline(cleanup, kernels)))
        return signalPassFailure();
  }
};
} // namespace
