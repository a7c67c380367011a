// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=znver5 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// CHECK-LABEL: @recorded_f32_fma_overrides_the_default(
// CHECK-NOT: mxq.vector_dot
// CHECK: vector.fma
// CHECK-NOT: mxq.vector_dot
func.func @recorded_f32_fma_overrides_the_default(
    %a: memref<?x32xi8>, %as: memref<?x2xi8>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<mxfp4>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = f32_fma>}
      lhs(%a, %as : memref<?x32xi8>, memref<?x2xi8>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @recorded_bf16_dot_overrides_the_default(
// CHECK-NOT: vpdpbusd
// CHECK: mxq.vector_dot vdpbf16ps
// CHECK-NOT: vpdpbusd
func.func @recorded_bf16_dot_overrides_the_default(
    %a: memref<?x32xi8>, %as: memref<?x2xi8>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<mxfp4>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = bf16_dot>}
      lhs(%a, %as : memref<?x32xi8>, memref<?x2xi8>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @missing_microkernel_is_selected(
// CHECK: mxq.vector_dot vpdpbusd
func.func @missing_microkernel_is_selected(
    %a: memref<?x32xi8>, %as: memref<?x2xi8>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<mxfp4>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0>}
      lhs(%a, %as : memref<?x32xi8>, memref<?x2xi8>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
