//===- ExpandUpstream.td - Expands upstream's ops ----------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ExpandTensorOpsPass : Pass<"mxq-expand-tensor-ops", "::mlir::ModuleOp"> {
  let summary = "Rewrite the upstream ops that cannot be bufferized";
  let description = [{
    `linalg.softmax`, `linalg.pack`, `linalg.unpack`, `tensor.bitcast`,
    `tensor.gather`, `tensor.scatter` and the affine dialect become simpler ops.
    A softmax of 16-bit floats is computed in f32. A `memref.alloca` that is
    dynamic, or above 4096 elements, moves to the heap.
  }];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect",
                           "::mlir::vector::VectorDialect"];
}

def ExpandVectorOpsPass : Pass<"mxq-expand-vector-ops", "::mlir::ModuleOp"> {
  let summary = "Lower the module's own vector ops to those that LLVM has";
  let description = [{
    It runs on buffers. It leaves a module alone whose vector ops are all as
    simple as those of the generated kernels.
  }];
  let options = [
    Option<"scalarizeAccesses", "scalarize-accesses", "bool", "false",
           "Access memory one element at a time, as a GPU's host must">,
  ];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::ub::UBDialect",
                           "::mlir::vector::VectorDialect"];
}

def ExpandControlFlowPass : Pass<"mxq-expand-control-flow"> {
  let summary = "Convert `scf` to `cf`, from the end of each function";
  let description = [{
    As `--convert-scf-to-cf`, which splits a block from its start, and so takes
    time quadratic in the number of its checks.
  }];
  let dependentDialects = ["::mlir::cf::ControlFlowDialect"];
}
