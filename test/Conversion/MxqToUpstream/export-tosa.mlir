// RUN: mxq-opt %s --mxq-export=dialect=tosa --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=mxq

!x = tensor<4x64xf32>
!q = !mxq.tensor<4x64, mxfp4>

// CHECK-LABEL: @conversions_become_casts
// CHECK: %[[DATA:.*]], %[[SCALES:.*]] = tosa.cast_to_block_scaled %arg0
// CHECK: tosa.cast_from_block_scaled %[[DATA]], %[[SCALES]]
func.func @conversions_become_casts(%x: !x) -> !x {
  %q = mxq.quantize %x rule = tosa : !x to !q
  %y = mxq.dequantize %q : !q to !x
  return %y : !x
}

// CHECK-LABEL: @matmul_gains_a_batch_dimension
// CHECK: tosa.matmul_t_block_scaled {{.*}} -> tensor<1x4x4xf32>
// CHECK: tosa.reshape {{.*}} -> tensor<4x4xf32>
func.func @matmul_gains_a_batch_dimension(%x: !q, %w: !q) -> tensor<4x4xf32> {
  %y = mxq.scaled_matmul %x, %w : !q, !q -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @unsupported_rule(%x: tensor<32xf32>) {
  // expected-error @+1 {{cannot be exported to tosa: the only rule is 'tosa'}}
  %q = mxq.quantize %x rule = floor : tensor<32xf32> to !mxq.tensor<32, mxfp4>
  return
}
