// RUN: mxq-opt %s --convert-mxq-to-vector=target=haswell \
// RUN:   | FileCheck %s --implicit-check-not=mxq.

// CHECK-LABEL: @pmaddubsw_is_added_to_the_accumulator(
// CHECK: %[[DOT:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pmadd.ub.sw"(%arg0, %arg1)
// CHECK: arith.addi %arg2, %[[DOT]]
func.func @pmaddubsw_is_added_to_the_accumulator(
    %a: vector<32xi8>, %b: vector<32xi8>, %acc: vector<16xi16>) -> vector<16xi16> {
  %0 = mxq.vector_dot pmaddubsw %a, %b, %acc : vector<32xi8> into vector<16xi16>
  return %0 : vector<16xi16>
}

// CHECK-LABEL: @pmaddwd_is_added_to_the_accumulator(
// CHECK: %[[DOT:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pmadd.wd"(%arg0, %arg1)
// CHECK: arith.addi %arg2, %[[DOT]]
func.func @pmaddwd_is_added_to_the_accumulator(
    %a: vector<16xi16>, %b: vector<16xi16>, %acc: vector<8xi32>) -> vector<8xi32> {
  %0 = mxq.vector_dot pmaddwd %a, %b, %acc : vector<16xi16> into vector<8xi32>
  return %0 : vector<8xi32>
}

// CHECK-LABEL: @pshufb_indices_are_masked(
// CHECK: %[[MASK:.*]] = arith.constant dense<15>
// CHECK: %[[INDICES:.*]] = arith.andi %arg0, %[[MASK]]
// CHECK: llvm.call_intrinsic "llvm.x86.avx2.pshuf.b"(%{{.*}}, %[[INDICES]])
func.func @pshufb_indices_are_masked(%indices: vector<32xi8>) -> vector<32xi8> {
  %0 = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi8>
      : vector<32xi8> to vector<32xi8>
  return %0 : vector<32xi8>
}

// CHECK-LABEL: @table_of_32_bytes_selects_between_shuffles(
// CHECK: %[[LOW:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pshuf.b"
// CHECK: %[[HIGH:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pshuf.b"
// CHECK: arith.constant dense<16>
// CHECK: arith.select %{{.*}}, %[[LOW]], %[[HIGH]]
func.func @table_of_32_bytes_selects_between_shuffles(%indices: vector<32xi8>) -> vector<32xi8> {
  %0 = mxq.vector_lookup %indices, dense<7> : vector<32xi8>
      : vector<32xi8> to vector<32xi8>
  return %0 : vector<32xi8>
}

// CHECK-LABEL: @long_vector_is_decoded_a_register_at_a_time(
// CHECK-COUNT-2: llvm.call_intrinsic "llvm.x86.avx2.permps"
// CHECK-NOT: llvm.call_intrinsic
// CHECK: vector.shuffle {{.*}} : vector<8xf32>, vector<8xf32>
func.func @long_vector_is_decoded_a_register_at_a_time(%codes: vector<16xi32>) -> vector<16xf32> {
  %0 = mxq.vector_decode "e2m1" %codes : vector<16xi32> to vector<16xf32>
  return %0 : vector<16xf32>
}

// CHECK-LABEL: @unpack_uses_shifts(
// CHECK-NOT: llvm.call_intrinsic
// CHECK-COUNT-3: arith.shli %arg0,
func.func @unpack_uses_shifts(%words: vector<8xi32>) -> vector<8xi32> {
  %0 = mxq.vector_unpack %words bits 6 : vector<8xi32>
  return %0 : vector<8xi32>
}
