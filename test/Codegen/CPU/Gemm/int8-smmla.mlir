// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=neoverse-v1 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic \
// RUN:       --implicit-check-not=mxq.vector_dot

// The K loops are: M = 1, M = 2, large M with its remainder tile, and the fallback, whose
// tiles have one row.
// CHECK-LABEL: @tiles_of_several_rows_use_smmla(
// CHECK-COUNT-16: mxq.vector_dot sdot
// CHECK: } else {
// CHECK-COUNT-16: mxq.vector_dot smmla {{.*}} : vector<16xi8> into vector<4xi32>
// CHECK: } else {
// CHECK-COUNT-32: mxq.vector_dot smmla
// CHECK: llvm.intr.expect
// CHECK-COUNT-16: mxq.vector_dot sdot
func.func @tiles_of_several_rows_use_smmla(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<4x8x8x4xi8>, %ws: memref<4x2x8xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<8>,
      schedule = #mxq.cpu_schedule<tile_rows = 2, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<4x8x8x4xi8>, memref<4x2x8xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
