// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=haswell \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// The prescale is 2^24 divided by the unit of E2M1, and its inverse is 2^-25.
// CHECK-LABEL: @fast_path_prescales_and_fallback_does_not(
// CHECK: mxq.vector_decode "e2m1" %{{.*}} {prescale = 0x4C000000 : f32}
// CHECK: vector.fma
// CHECK: %[[FALLBACK:.*]] = llvm.intr.expect
// CHECK: scf.if %[[FALLBACK]]
// CHECK: llvm.intr.memset
// CHECK-NOT: prescale =
// CHECK: mxq.vector_decode "e2m1" %{{[0-9]+}} :
// CHECK: vector.fma
// CHECK: } else {
// CHECK: arith.constant 2.98023224E-8 : f32
func.func @fast_path_prescales_and_fallback_does_not(
    %a: memref<?x64xf32>, %w: memref<2x8x16x4xi8>, %ws: memref<2x2x16xi8>, %y: memref<?x32xf32>)
    {
  %k = arith.constant 64 : index
  mxq.contract {
      rhs_format = #mxq.format<mxfp4>, rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = f32_fma>}
      lhs(%a : memref<?x64xf32>)
      rhs(%w, %ws : memref<2x8x16x4xi8>, memref<2x2x16xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @scale_is_decoded_by_its_own_encoding(
// CHECK: mxq.vector_decode "ue4m3" {{.*}} to vector<8xf32>
// CHECK: mxq.vector_decode "e2m1"
// CHECK: vector.fma
func.func @scale_is_decoded_by_its_own_encoding(
    %a: memref<?x64xf32>, %w: memref<2x8x16x4xi8>, %ws: memref<2x4x16xi8>, %wt: memref<f32>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      rhs_format = #mxq.format<nvfp4>, rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = f32_fma>}
      lhs(%a : memref<?x64xf32>)
      rhs(%w, %ws, %wt : memref<2x8x16x4xi8>, memref<2x4x16xi8>, memref<f32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
