// RUN: mxq-opt %s --convert-narrow-floats-to-bytes --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=f4E2M1FN --implicit-check-not=f8E

// CHECK-LABEL: @signature_is_packed
// CHECK-SAME: (%arg0: tensor<2x4xi8> {mxq.element = "e2m1"}) -> tensor<2x4xi8>
// CHECK-NEXT: return %arg0
func.func @signature_is_packed(%x: tensor<2x8xf4E2M1FN>) -> tensor<2x8xf4E2M1FN> {
  return %x : tensor<2x8xf4E2M1FN>
}

// The codes of 0.5 and 6.0 are 1 and 7.
// CHECK-LABEL: @constant_is_packed_low_bits_first
// CHECK-NEXT: arith.constant dense<113> : tensor<1xi8>
func.func @constant_is_packed_low_bits_first() -> tensor<2xf4E2M1FN> {
  %codes = arith.constant dense<[0.5, 6.0]> : tensor<2xf4E2M1FN>
  return %codes : tensor<2xf4E2M1FN>
}

// CHECK-LABEL: @arithmetic_is_computed_in_f32
// CHECK-SAME: (%arg0: i8
// CHECK: arith.addf %{{.*}} : f32
// CHECK: return %{{.*}} : i8
func.func @arithmetic_is_computed_in_f32(%x: f8E4M3FN) -> f8E4M3FN {
  %sum = arith.addf %x, %x : f8E4M3FN
  return %sum : f8E4M3FN
}

// CHECK-LABEL: @select_moves_bytes_without_decoding
// CHECK-NEXT: arith.select %arg0, %arg1, %arg2 : i8
func.func @select_moves_bytes_without_decoding(%condition: i1, %a: f8E5M2, %b: f8E5M2) -> f8E5M2 {
  %selected = arith.select %condition, %a, %b : f8E5M2
  return %selected : f8E5M2
}

// -----

func.func @reduction(%x: vector<4xf8E5M2>) -> f8E5M2 {
  // expected-error @+1 {{is not supported on narrow floats}}
  %sum = vector.reduction <add>, %x : vector<4xf8E5M2> into f8E5M2
  return %sum : f8E5M2
}
