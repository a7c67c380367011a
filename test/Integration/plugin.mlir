// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(mxq-lower{target=haswell})' \
// RUN:   | mlir-runner -e main -entry-point-result=void -shared-libs=%runner_utils \
// RUN:   | FileCheck %s --match-full-lines
// RUN: mxq-run %s | FileCheck %s --match-full-lines
// RUN: mlir-opt %examples/linear.mlir --load-dialect-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(mxq-decompose)' | FileCheck %s --check-prefix=DIALECT
// DIALECT: mxq.contract

func.func private @print_rounded(%x: f32) {
  %code = arith.truncf %x : f32 to f4E2M1FN
  vector.print %code : f4E2M1FN
  return
}

func.func @main() {
  // Upstream's expansion gives 0.5 and 3.
  // CHECK: -0.5
  // CHECK-NEXT: 2
  %small = arith.constant -0.26 : f32
  %tie = arith.constant 2.5 : f32
  call @print_rounded(%small) : (f32) -> ()
  call @print_rounded(%tie) : (f32) -> ()
  return
}
