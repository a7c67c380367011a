//===- TosaToMxq.td ----------------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertTosaToMxqPass : Pass<"convert-tosa-to-mxq", "::mlir::ModuleOp"> {
  let summary = "Import TOSA's block-scaled ops";
  let description = [{
    `tosa.cast_to_block_scaled` becomes `mxq.quantize` by rule `tosa`,
    `tosa.cast_from_block_scaled` becomes `mxq.dequantize`, and
    `tosa.matmul_t_block_scaled` becomes `mxq.scaled_matmul`. `!tosa.mxint8`
    becomes `i8`.
  }];
  let options = [
    Option<"lowerOthers", "lower-others", "bool", "false",
           "Lower the other TOSA ops too, by upstream's passes">,
  ];
  let dependentDialects = ["::mxq::MxqDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect"];
}
