//===- StablehloToMxq.td -----------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertStablehloToMxqPass
    : Pass<"convert-stablehlo-to-mxq", "::mlir::ModuleOp"> {
  let summary = "Import JAX's scaled dot products";
  let description = [{
    Replaces a `stablehlo.custom_call` of `__op$block_scaled_dot`, and a
    `stablehlo.composite` named `xla.scaled_dot`, with `mxq.scaled_matmul`. The
    ops may be unregistered. An operand that is in no format is scaled first.
    Constants, and broadcasts and conversions of splats, become `arith.constant`.
  }];
  let dependentDialects = ["::mxq::MxqDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect"];
}
