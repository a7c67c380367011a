// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=znver5 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// With tile_rows = 1 there are three K loops: small M, large M and the fallback. A step of
// each has 8 groups of four codes for each of 2 vectors.
// CHECK-LABEL: @every_k_loop_uses_vpdpbusd(
// CHECK-COUNT-16: mxq.vector_lookup {{.*}} : vector<16xi8> : vector<64xi8>
// CHECK-COUNT-16: mxq.vector_dot vpdpbusd {{.*}} : vector<64xi8> into vector<16xi32>
// CHECK-COUNT-16: mxq.vector_lookup
// CHECK-COUNT-16: mxq.vector_dot vpdpbusd
// CHECK: llvm.intr.expect
// CHECK-COUNT-16: mxq.vector_lookup
// CHECK-COUNT-16: mxq.vector_dot vpdpbusd
// CHECK-NOT: mxq.vector_dot
func.func @every_k_loop_uses_vpdpbusd(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @int8_weights_are_offset_without_a_lookup(
// CHECK-NOT: mxq.vector_lookup
// CHECK: %[[UNSIGNED:.*]] = arith.xori {{.*}} : vector<64xi8>
// CHECK: mxq.vector_dot vpdpbusd %[[UNSIGNED]],
func.func @int8_weights_are_offset_without_a_lookup(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<1x16x32x4xi8>,
    %ws: memref<1x2x32xf32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<q8>, rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<1x16x32x4xi8>, memref<1x2x32xf32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @six_bit_weights_are_unpacked_before_the_lookup(
// CHECK: %[[WORDS:.*]] = mxq.vector_unpack %{{.*}} bits 6
// CHECK: %[[BYTES:.*]] = vector.bitcast %[[WORDS]]
// CHECK: %[[WEIGHTS:.*]] = mxq.vector_lookup %[[BYTES]], {{.*}} : vector<64xi8> : vector<64xi8>
// CHECK: mxq.vector_dot vpdpbusd %[[WEIGHTS]],
func.func @six_bit_weights_are_unpacked_before_the_lookup(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<1x12x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp6_e2m3>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<1x12x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
