// RUN: mxq-opt %s --convert-mxq-to-vector=target=znver5 \
// RUN:   | FileCheck %s --implicit-check-not=mxq.

// CHECK-LABEL: @vpdpbusd_takes_the_accumulator_first(
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"(%arg2, %arg0, %arg1)
func.func @vpdpbusd_takes_the_accumulator_first(
    %a: vector<64xi8>, %b: vector<64xi8>, %acc: vector<16xi32>) -> vector<16xi32> {
  %0 = mxq.vector_dot vpdpbusd %a, %b, %acc : vector<64xi8> into vector<16xi32>
  return %0 : vector<16xi32>
}

// CHECK-LABEL: @vdpbf16ps_is_a_typed_op(
// CHECK: x86vector.avx512.dot %arg2, %arg0, %arg1
func.func @vdpbf16ps_is_a_typed_op(
    %a: vector<32xbf16>, %b: vector<32xbf16>, %acc: vector<16xf32>) -> vector<16xf32> {
  %0 = mxq.vector_dot vdpbf16ps %a, %b, %acc : vector<32xbf16> into vector<16xf32>
  return %0 : vector<16xf32>
}

// CHECK-LABEL: @pmaddubsw_follows_the_vector_width(
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.pmaddubs.w.512"(%arg0, %arg1)
func.func @pmaddubsw_follows_the_vector_width(
    %a: vector<64xi8>, %b: vector<64xi8>, %acc: vector<32xi16>) -> vector<32xi16> {
  %0 = mxq.vector_dot pmaddubsw %a, %b, %acc : vector<64xi8> into vector<32xi16>
  return %0 : vector<32xi16>
}

// CHECK-LABEL: @byte_table_is_repeated_for_vpermb(
// CHECK: %[[TABLE:.*]] = arith.constant dense<[10, 20, 30, 40, 10, 20, 30, 40,
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.permvar.qi.512"(%[[TABLE]], %arg0)
func.func @byte_table_is_repeated_for_vpermb(%indices: vector<64xi8>) -> vector<64xi8> {
  %0 = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi8>
      : vector<64xi8> to vector<64xi8>
  return %0 : vector<64xi8>
}

// CHECK-LABEL: @table_of_128_bytes_takes_two_registers(
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.vpermi2var.qi.512"(%{{.*}}, %arg0, %{{.*}})
func.func @table_of_128_bytes_takes_two_registers(%indices: vector<64xi8>) -> vector<64xi8> {
  %0 = mxq.vector_lookup %indices, dense<7> : vector<128xi8>
      : vector<64xi8> to vector<64xi8>
  return %0 : vector<64xi8>
}

// CHECK-LABEL: @i16_table_uses_vpermw(
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.permvar.hi.512"(%{{.*}}, %arg0)
func.func @i16_table_uses_vpermw(%indices: vector<32xi16>) -> vector<32xi16> {
  %0 = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi16>
      : vector<32xi16> to vector<32xi16>
  return %0 : vector<32xi16>
}

// CHECK-LABEL: @prescale_is_folded_into_the_table(
// CHECK: %[[TABLE:.*]] = arith.constant dense<[0.000000e+00, 1.000000e+00, 2.000000e+00,
// CHECK-NEXT: %[[VALUES:.*]] = llvm.call_intrinsic "llvm.x86.avx512.permvar.sf.512"(%[[TABLE]], %arg0)
// CHECK-NEXT: return %[[VALUES]]
func.func @prescale_is_folded_into_the_table(%codes: vector<16xi32>) -> vector<16xf32> {
  %0 = mxq.vector_decode "e2m1" %codes {prescale = 2.0 : f32} : vector<16xi32> to vector<16xf32>
  return %0 : vector<16xf32>
}

// CHECK-LABEL: @six_bit_decode_looks_up_magnitudes(
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.vpermi2var.ps.512"
// CHECK: arith.constant dense<26>
// CHECK: arith.ori
func.func @six_bit_decode_looks_up_magnitudes(%codes: vector<16xi32>) -> vector<16xf32> {
  %0 = mxq.vector_decode "e2m3" %codes : vector<16xi32> to vector<16xf32>
  return %0 : vector<16xf32>
}

// CHECK-LABEL: @unpack_uses_vpmultishiftqb(
// CHECK: %[[OFFSETS:.*]] = arith.constant dense<[0, 6, 12, 18, 32, 38, 44, 50, 0,
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.pmultishift.qb.512"(%[[OFFSETS]],
func.func @unpack_uses_vpmultishiftqb(%words: vector<16xi32>) -> vector<16xi32> {
  %0 = mxq.vector_unpack %words bits 6 : vector<16xi32>
  return %0 : vector<16xi32>
}
