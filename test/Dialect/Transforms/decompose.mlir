// RUN: mxq-opt %s --mxq-decompose --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not='!mxq.tensor'

// Attributes stay with their arguments, and a dynamic last axis adds its size.
// CHECK-LABEL: @dynamic_last_dimension_adds_an_index
// CHECK-SAME: (tensor<?x?xi8>, tensor<?x?xi8>, tensor<?xf32>, index, f32 {test.mark})
// CHECK-SAME: -> (tensor<?x8x16x4xi8>, tensor<?x2x16xf32>, index)
func.func private @dynamic_last_dimension_adds_an_index(
    !mxq.tensor<?x?, nvfp4, scale_dims = 1>, f32 {test.mark})
    -> !mxq.tensor<?x33, <e2m1, f32, 32>, layout = #mxq.panels<16>>

// -----

// CHECK-LABEL: @quantize_calibrates_before_it_encodes
//       CHECK: %[[T:.*]] = mxq.calibrate {format = #mxq.format<nvfp4>, rule = #mxq.rule<nearest>}
//       CHECK: %[[PARTS:.*]]:2 = mxq.encode {{.*}} tensor_scale(%[[T]] : tensor<f32>)
//  CHECK-SAME: -> tensor<3x9xi8>, tensor<3x2xi8>
//       CHECK: return %[[PARTS]]#0, %[[PARTS]]#1, %[[T]]
func.func @quantize_calibrates_before_it_encodes(%x: tensor<3x17xf32>)
    -> !mxq.tensor<3x17, nvfp4> {
  %a = mxq.quantize %x : tensor<3x17xf32> to !mxq.tensor<3x17, nvfp4>
  return %a : !mxq.tensor<3x17, nvfp4>
}

// -----

// CHECK-LABEL: @dynamic_sizes_are_checked
//       CHECK: cf.assert %{{.*}}, "lhs and rhs must have the same last dimension"
//       CHECK: mxq.contract {rhs_format = #mxq.format<mxfp4>}
func.func @dynamic_sizes_are_checked(%x: tensor<2x?xf32>, %w: !mxq.tensor<4x64, mxfp4>)
    -> tensor<2x4xf32> {
  %y = mxq.scaled_matmul %x, %w : tensor<2x?xf32>, !mxq.tensor<4x64, mxfp4> -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @matmul_of_floats_is_decomposed
//       CHECK: mxq.contract lhs(%arg0 : tensor<2x8xf32>) rhs(%arg1 : tensor<4x8xf32>)
func.func @matmul_of_floats_is_decomposed(%x: tensor<2x8xf32>, %w: tensor<4x8xf32>)
    -> tensor<2x4xf32> {
  %y = mxq.scaled_matmul %x, %w : tensor<2x8xf32>, tensor<4x8xf32> -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: @select_applies_to_each_part
//   CHECK-DAG: %[[CODES:.*]] = arith.select %arg0, %arg1, %arg3 : tensor<16xi8>
//   CHECK-DAG: %[[SCALES:.*]] = arith.select %arg0, %arg2, %arg4 : tensor<1xi8>
//       CHECK: return %[[CODES]], %[[SCALES]]
!q = !mxq.tensor<32, mxfp4>
func.func @select_applies_to_each_part(%condition: i1, %a: !q, %b: !q) -> !q {
  %selected = arith.select %condition, %a, %b : !q
  return %selected : !q
}

// -----

// CHECK-LABEL: @gather_decodes_with_indices
//       CHECK: mxq.decode {{.*}} gather(%arg2 : tensor<3xi32> below %{{.*}}) outs
func.func @gather_decodes_with_indices(%table: !mxq.tensor<8x32, q8>, %indices: tensor<3xi32>)
    -> tensor<3x32xf32> {
  %rows = mxq.gather %table, %indices : !mxq.tensor<8x32, q8>, tensor<3xi32> -> tensor<3x32xf32>
  return %rows : tensor<3x32xf32>
}

// -----

func.func @unknown_user(%w: !mxq.tensor<32, mxfp4>) -> i32 {
  // expected-error @+1 {{failed to legalize operation 'builtin.unrealized_conversion_cast'}}
  %0 = builtin.unrealized_conversion_cast %w : !mxq.tensor<32, mxfp4> to i32
  return %0 : i32
}
