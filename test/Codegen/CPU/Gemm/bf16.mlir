// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=znver5 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// CHECK-LABEL: @e2m1_is_looked_up_as_bf16_pairs(
// CHECK: mxq.vector_lookup {{.*}} : vector<16xi16> : vector<32xi16>
// CHECK: mxq.vector_dot vdpbf16ps {{.*}} : vector<32xbf16> into vector<16xf32>
// CHECK: llvm.intr.expect
// CHECK-NOT: mxq.vector_dot
// CHECK: mxq.vector_decode "e2m1" %{{[0-9]+}} :
// CHECK-NOT: mxq.vector_dot
// CHECK: vector.fma
func.func @e2m1_is_looked_up_as_bf16_pairs(
    %a: memref<?x64xbf16>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      rhs_format = #mxq.format<mxfp4>, rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = bf16_dot>}
      lhs(%a : memref<?x64xbf16>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @e4m3_is_looked_up_a_byte_at_a_time(
// CHECK-COUNT-2: mxq.vector_lookup {{.*}} : vector<128xi8> : vector<64xi8>
// CHECK: mxq.vector_dot vdpbf16ps
func.func @e4m3_is_looked_up_a_byte_at_a_time(
    %a: memref<?x64xbf16>, %w: memref<1x16x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      rhs_format = #mxq.format<mxfp8_e4m3>, rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = bf16_dot>}
      lhs(%a : memref<?x64xbf16>)
      rhs(%w, %ws : memref<1x16x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
