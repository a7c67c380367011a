//===- MxqToUpstream.td ------------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ExportPass : Pass<"mxq-export", "::mlir::ModuleOp"> {
  let summary = "Express mxq's ops in upstream's narrow floats";
  let description = [{
    For hosts that match block-scaled ops themselves. An `!mxq.tensor` becomes a
    tensor of elements, one of scales, and any tensor scale.

    For `linalg`, the elements have the shape `[..., blocks, block size]`, and
    the ops are `linalg.generic` with `arith.scaling_extf` and
    `arith.scaling_truncf`, or for other scales than E8M0, `extf` and `mulf`.
    The only rule is `floor`. For `tosa`, the ops are its three, and the only
    rule is `tosa`.

    It takes `quantize`, `dequantize`, `scaled_matmul`, `assemble` of constants
    and `dim`, on whole blocks in the default layout. Anything that the dialect
    cannot express is an error. Upstream's own lowering of the result
    [is not exact](embedding.md#export) in MLIR 22.
  }];
  let options = [
    Option<"dialect", "dialect", "std::string", [{"linalg"}],
           "`linalg` or `tosa`">,
  ];
  let dependentDialects = ["::mxq::MxqDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tosa::TosaDialect"];
}
