//===- MxqToNVVM.td ----------------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertMxqToNVVMPass : Pass<"convert-mxq-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower kernels for an NVIDIA GPU";
  let description = [{
    Does what `--mxq-generate-gpu-kernels` has left to do. Then it rewrites every
    tile op, in any kernel, to the `nvvm` and `llvm` dialects, and each fragment to
    its registers. So too the `gpu` dialect's thread, block and subgroup indices,
    `grid_dim`, `barrier`, and the `shuffle xor` and `subgroup_broadcast` of an i32.
    `populateMxqToNVVMPatterns` gives the patterns of the tile ops.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_80"}], "The GPU architecture">,
  ];
  let dependentDialects = ["::mxq::MxqDialect",
                           "::mlir::affine::AffineDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::gpu::GPUDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}
