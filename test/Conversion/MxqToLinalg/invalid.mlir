// RUN: mxq-opt %s --convert-mxq-to-linalg --verify-diagnostics

!x = memref<4x4xf32>
func.func @bufferized_op(%x: !x, %y: !x, %k: index) {
  // expected-error @+1 {{must be converted to linalg before it is bufferized}}
  mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%y : !x)
  return
}
