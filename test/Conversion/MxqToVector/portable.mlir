// RUN: mxq-opt %s --convert-mxq-to-vector=target=x86-64 \
// RUN:   | FileCheck %s --implicit-check-not=mxq.

// CHECK-LABEL: @element_decode_ignores_upper_bits(
// CHECK: %[[MASK:.*]] = arith.constant dense<15>
// CHECK: arith.andi %arg0, %[[MASK]]
// CHECK-NOT: llvm.call_intrinsic
func.func @element_decode_ignores_upper_bits(%codes: vector<4xi32>) -> vector<4xf32> {
  %0 = mxq.vector_decode "e2m1" %codes : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// CHECK-LABEL: @e8m0_becomes_the_exponent_field(
// CHECK: %[[SHIFT:.*]] = arith.constant dense<23>
// CHECK: arith.shli %arg0, %[[SHIFT]]
func.func @e8m0_becomes_the_exponent_field(%codes: vector<4xi32>) -> vector<4xf32> {
  %0 = mxq.vector_decode "e8m0" %codes : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// The constant is the bits of 6.0, the largest E2M1.
// CHECK-LABEL: @encode_saturates_then_rounds_by_addition(
// CHECK: %[[MAX:.*]] = arith.constant dense<1086324736>
// CHECK: arith.minsi %{{.*}}, %[[MAX]]
// CHECK: arith.addf
func.func @encode_saturates_then_rounds_by_addition(%values: vector<8xf32>) -> vector<8xi32> {
  %0 = mxq.vector_encode "e2m1" %values : vector<8xf32> to vector<8xi32>
  return %0 : vector<8xi32>
}

// CHECK-LABEL: @lookup_without_permutes_extracts_each_lane(
// CHECK: %[[TABLE:.*]] = arith.constant dense<[10, 20, 30, 40]>
// CHECK: arith.constant dense<3>
// CHECK-COUNT-2: vector.extract %[[TABLE]][%
// CHECK: vector.from_elements
func.func @lookup_without_permutes_extracts_each_lane(%indices: vector<2xi8>) -> vector<2xi8> {
  %0 = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi8>
      : vector<2xi8> to vector<2xi8>
  return %0 : vector<2xi8>
}
