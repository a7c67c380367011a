// RUN: mxq-opt %s --split-input-file --verify-diagnostics --verify-roundtrip | FileCheck %s

// CHECK-LABEL: @fusion_on_tensors_round_trips
// CHECK: mxq.fusion ins(%arg0 : tensor<4xf32>) outs(%arg0 : tensor<4xf32>) {
// CHECK: mxq.yield %{{.*}} : tensor<4xf32>
// CHECK-NEXT: } -> tensor<4xf32>
!x = tensor<4xf32>
func.func @fusion_on_tensors_round_trips(%x: !x) -> !x {
  %y = mxq.fusion ins(%x : !x) outs(%x : !x) {
  ^bb0(%in: !x, %out: !x):
    %exp = linalg.exp ins(%in : !x) outs(%out : !x) -> !x
    mxq.yield %exp : !x
  } -> !x
  return %y : !x
}

// CHECK-LABEL: @terminator_is_implicit_on_buffers
// CHECK-NEXT: mxq.fusion {
// CHECK-NEXT: linalg.exp
// CHECK-NEXT: }
func.func @terminator_is_implicit_on_buffers(%x: memref<4xf32>) {
  mxq.fusion {
    linalg.exp ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
  }
  return
}

// -----

func.func @missing_block_argument(%x: tensor<4xf32>) {
  // expected-error @+1 {{block arguments have types (), expected ('tensor<4xf32>')}}
  mxq.fusion ins(%x : tensor<4xf32>) {
  }
  return
}

// -----

func.func @missing_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{results have types (), expected ('tensor<4xf32>')}}
  mxq.fusion outs(%x : tensor<4xf32>) {
  ^bb0(%out: tensor<4xf32>):
  }
  return
}

// -----

func.func @missing_yielded_value(%x: tensor<4xf32>) {
  %y = mxq.fusion outs(%x : tensor<4xf32>) {
  ^bb0(%out: tensor<4xf32>):
    // expected-error @+1 {{operands have types (), expected ('tensor<4xf32>')}}
    mxq.yield
  } -> tensor<4xf32>
  return
}
