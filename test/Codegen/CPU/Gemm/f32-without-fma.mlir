// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=x86-64 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic --implicit-check-not=vector.fma

// An FMA would be a library call.
// CHECK-LABEL: @multiplies_and_adds_separately(
// CHECK: mxq.vector_decode "e2m1"
// CHECK: arith.mulf {{.*}} : vector<4xf32>
// CHECK: arith.addf {{.*}} : vector<4xf32>
func.func @multiplies_and_adds_separately(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<4x8x8x4xi8>, %ws: memref<4x2x8xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<8>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = f32_fma>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<4x8x8x4xi8>, memref<4x2x8xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
