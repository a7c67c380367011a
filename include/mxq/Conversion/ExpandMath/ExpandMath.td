//===- ExpandMath.td - Accurate math on every target -------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ExpandMathPass : Pass<"mxq-expand-math", "::mlir::ModuleOp"> {
  let summary = "Expand math functions into arithmetic";
  let description = [{
    Every function of f32, bf16 or f16 becomes the same branch-free code on each
    target, [within 4 ulps](formats.md#math-functions). `exp`, `tanh` and `erf` are
    computed in f32, and the other transcendental functions in f64.

    Those of f64 call the C library, and are an error in a GPU's kernel. The pass
    also expands what LLVM's back ends lack: `math.ipowi`, an `arith.truncf` with
    a rounding mode, and on a GPU `arith.remf`.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}
