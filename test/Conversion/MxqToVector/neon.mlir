// RUN: mxq-opt %s --convert-mxq-to-vector=target=neoverse-v1 \
// RUN:   | FileCheck %s --implicit-check-not=mxq.

// CHECK-LABEL: @sdot_is_a_typed_op(
// CHECK: arm_neon.intr.sdot %arg2, %arg0, %arg1
func.func @sdot_is_a_typed_op(
    %a: vector<16xi8>, %b: vector<16xi8>, %acc: vector<4xi32>) -> vector<4xi32> {
  %0 = mxq.vector_dot sdot %a, %b, %acc : vector<16xi8> into vector<4xi32>
  return %0 : vector<4xi32>
}

// CHECK-LABEL: @smmla_is_a_typed_op(
// CHECK: arm_neon.intr.smmla %arg2, %arg0, %arg1
func.func @smmla_is_a_typed_op(
    %a: vector<16xi8>, %b: vector<16xi8>, %acc: vector<4xi32>) -> vector<4xi32> {
  %0 = mxq.vector_dot smmla %a, %b, %acc : vector<16xi8> into vector<4xi32>
  return %0 : vector<4xi32>
}

// CHECK-LABEL: @byte_table_uses_tbl(
// CHECK: %[[TABLE:.*]] = arith.constant dense<[10, 20, 30, 40, 10,
// CHECK: llvm.call_intrinsic "llvm.aarch64.neon.tbl1"(%[[TABLE]],
func.func @byte_table_uses_tbl(%indices: vector<16xi8>) -> vector<16xi8> {
  %0 = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi8>
      : vector<16xi8> to vector<16xi8>
  return %0 : vector<16xi8>
}
