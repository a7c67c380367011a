//===- MxqToGPU.td -----------------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def GenerateGpuKernelsPass : Pass<"mxq-generate-gpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Generate GPU kernels over tile ops";
  let description = [{
    Takes every buffer to be in device memory, and replaces each decomposed op,
    linalg op, copy and store with a `gpu.launch_func`. Each kernel is a `gpu.func`
    of `scf` loops over tile ops, in the module `@mxq_kernels`. A matmul follows
    the mainloop and the instruction in its schedule.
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
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}
