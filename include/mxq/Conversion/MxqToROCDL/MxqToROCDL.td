//===- MxqToROCDL.td ---------------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertMxqToROCDLPass : Pass<"convert-mxq-to-rocdl", "::mlir::ModuleOp"> {
  let summary = "Lower kernels for an AMD GPU";
  let description = [{
    As `--convert-mxq-to-nvvm`, to the `rocdl` dialect, with
    `populateMxqToROCDLPatterns`. The ops of persistent kernels have no lowering.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"gfx950"}], "The GPU architecture">,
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
                           "::mlir::ROCDL::ROCDLDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}
