// RUN: mxq-opt %s --mxq-export --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=mxq

!x = tensor<4x64xf32>
!fp4 = !mxq.tensor<4x64, mxfp4>
!fp8 = !mxq.tensor<4x64, mxfp8_e4m3>

// CHECK-LABEL: @blocks_become_a_dimension
// CHECK-SAME: (%arg0: tensor<4x2x32xf4E2M1FN>, %arg1: tensor<4x2xf8E8M0FNU>)
// CHECK: arith.scaling_extf
// CHECK: tensor.collapse_shape
func.func @blocks_become_a_dimension(%q: !fp4) -> !x {
  %x = mxq.dequantize %q : !fp4 to !x
  return %x : !x
}

// CHECK-LABEL: @quantize_computes_amax_then_scales_then_codes
// CHECK: math.absf
// CHECK: arith.maximumf
// CHECK: arith.truncf {{.*}} to f8E8M0FNU
// CHECK: arith.scaling_truncf
func.func @quantize_computes_amax_then_scales_then_codes(%x: !x) -> !fp4 {
  %q = mxq.quantize %x rule = floor : !x to !fp4
  return %q : !fp4
}

// CHECK-LABEL: @fp8_is_clamped_before_it_is_rounded
// CHECK: arith.divf
// CHECK: arith.minimumf
// CHECK: arith.maximumf
// CHECK: arith.truncf {{.*}} to f8E4M3FN
func.func @fp8_is_clamped_before_it_is_rounded(%x: !x) -> !fp8 {
  %q = mxq.quantize %x rule = floor : !x to !fp8
  return %q : !fp8
}

// CHECK-LABEL: @matmul_takes_elements_before_scales
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg2, %arg1, %arg3 :
// CHECK-COUNT-2: arith.scaling_extf
func.func @matmul_takes_elements_before_scales(%x: !fp8, %w: !fp4) -> tensor<4x4xf32> {
  %y = mxq.scaled_matmul %x, %w : !fp8, !fp4 -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @unsupported_op(%table: !mxq.tensor<4x32, mxfp4>, %indices: tensor<2xi32>) {
  // expected-error @+1 {{cannot be exported to linalg: it has no counterpart}}
  %rows = mxq.gather %table, %indices : !mxq.tensor<4x32, mxfp4>, tensor<2xi32> -> tensor<2x32xf32>
  return
}
