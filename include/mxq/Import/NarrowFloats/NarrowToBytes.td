//===- NarrowToBytes.td ------------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertNarrowFloatsToBytesPass
    : Pass<"convert-narrow-floats-to-bytes", "::mlir::ModuleOp"> {
  let summary = "Replace every float of under 16 bits with bytes";
  let description = [{
    Tensors in signatures take [the packed form](embedding.md#narrow-floats),
    and other values a byte for each code. Conversions go through mxq's codec,
    and other arithmetic through f32.

    An op that no importer took, of a dialect that is not registered, is an
    error.
  }];
  let dependentDialects = ["::mxq::MxqDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::vector::VectorDialect"];
}
