// RUN: mxq-opt %s --mxq-hoist-packing --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=mxq.relayout

!w = !mxq.tensor<8x8, mxfp4>
!packed = !mxq.tensor<8x8, mxfp4, layout = #mxq.panels<32>>
!x = tensor<8x8xf32>

// CHECK-LABEL: func.func private @callee_takes_packed_weights
// CHECK-SAME: layout = #mxq.panels<32>>)
func.func private @callee_takes_packed_weights(%x: !x, %w: !w) -> !x {
  %packed = mxq.relayout %w : !w to !packed
  %y = mxq.scaled_matmul %x, %packed : !x, !packed -> !x
  return %y : !x
}

// Packing leaves the loop, and other users read the panels.
// CHECK-LABEL: func.func @public_function_prepare_0
// CHECK-SAME: !mxq.tensor<8x8, mxfp4>)
// CHECK-NEXT: mxq.relayout
// CHECK: func.func @public_function(%[[W:.*]]: !mxq.tensor<8x8, mxfp4, layout = #mxq.panels<32>>,
// CHECK: mxq.dequantize %[[W]]
// CHECK: func.call @callee_takes_packed_weights(%{{.*}}, %[[W]])
func.func @public_function(%w: !w, %n: index) -> !x {
  %x = mxq.dequantize %w : !w to !x
  %y = scf.for %i = %n to %n step %n iter_args(%h = %x) -> !x {
    %next = func.call @callee_takes_packed_weights(%h, %w) : (!x, !w) -> !x
    scf.yield %next : !x
  }
  return %y : !x
}

// -----

!w = !mxq.tensor<2x2, mxfp4>
!packed = !mxq.tensor<2x2, mxfp4, layout = #mxq.panels<32>>
!x = tensor<2x2xf32>

// CHECK-LABEL: @assembled_constant_is_packed_at_compile_time
// CHECK: arith.constant {{.*}} : tensor<1x4x32x4xi8>
// CHECK: mxq.scaled_matmul
func.func @assembled_constant_is_packed_at_compile_time(%x: !x) -> !x {
  %codes = arith.constant dense<[[0x21], [0x43]]> : tensor<2x1xi8>
  %scales = arith.constant dense<127> : tensor<2x1xi8>
  %w = mxq.assemble %codes, %scales : tensor<2x1xi8>, tensor<2x1xi8> to !w
  %packed = mxq.relayout %w : !w to !packed
  %y = mxq.scaled_matmul %x, %packed : !x, !packed -> !x
  return %y : !x
}

// CHECK-LABEL: @quantized_constant_is_packed_at_compile_time
// CHECK-NOT: mxq.quantize
// CHECK: arith.constant {{.*}} : tensor<1x4x32x4xi8>
// CHECK-NOT: mxq.quantize
// CHECK: mxq.scaled_matmul
func.func @quantized_constant_is_packed_at_compile_time(%x: !x) -> !x {
  %floats = arith.constant dense<1.5> : !x
  %w = mxq.quantize %floats : !x to !w
  %packed = mxq.relayout %w : !w to !packed
  %y = mxq.scaled_matmul %x, %packed : !x, !packed -> !x
  return %y : !x
}

// CHECK-LABEL: @computed_weights_are_packed_in_each_call
// CHECK-NEXT: mxq.quantize %arg0
// CHECK-NEXT: mxq.relayout
func.func @computed_weights_are_packed_in_each_call(%x: !x) -> !x {
  %w = mxq.quantize %x : !x to !w
  %packed = mxq.relayout %w : !w to !packed
  %y = mxq.scaled_matmul %x, %packed : !x, !packed -> !x
  return %y : !x
}
