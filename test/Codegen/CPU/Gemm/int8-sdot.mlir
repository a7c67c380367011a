// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=neoverse-n1 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// Three K loops, each with 8 groups of four codes for each of 2 vectors.
// CHECK-LABEL: @every_k_loop_uses_sdot(
// CHECK-COUNT-48: mxq.vector_dot sdot {{.*}} : vector<16xi8> into vector<4xi32>
// CHECK-NOT: mxq.vector_dot
func.func @every_k_loop_uses_sdot(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<4x8x8x4xi8>, %ws: memref<4x2x8xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<8>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<4x8x8x4xi8>, memref<4x2x8xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @signed_weights_have_no_offset(
// CHECK: mxq.vector_lookup {{.*}} dense<[0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12]>
// CHECK: mxq.vector_dot sdot
func.func @signed_weights_have_no_offset(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<4x8x8x4xi8>, %ws: memref<4x4x8xi8>,
    %wt: memref<f32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<nvfp4>,
      rhs_layout = #mxq.panels<8>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws, %wt : memref<4x8x8x4xi8>, memref<4x4x8xi8>, memref<f32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
