// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=znver4 \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// The fast path subtracts a magic number. The fallback clears the accumulators, and converts
// the partial sums.
// CHECK-LABEL: @fallback_recomputes_with_conversions(
// CHECK: mxq.vector_dot vpdpbusd
// CHECK-NOT: arith.sitofp
// CHECK: arith.subf
// CHECK-NOT: arith.sitofp
// CHECK: %[[FALLBACK:.*]] = llvm.intr.expect
// CHECK: scf.if %[[FALLBACK]]
// CHECK: llvm.intr.memset
// CHECK: mxq.vector_decode "e8m0"
// CHECK: mxq.vector_dot vpdpbusd
// CHECK: arith.sitofp
// CHECK: vector.fma
func.func @fallback_recomputes_with_conversions(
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

// Packing checks the lhs scale against 2^-72 and 2^20. Only the fallback, after the second
// memset, multiplies.
// CHECK-LABEL: @power_of_two_scales_are_added_as_exponents(
// CHECK-DAG: arith.constant 2.11758237E-22 : f32
// CHECK-DAG: arith.constant 0x49800000 : f32
// CHECK: {mxq.tasks}
// CHECK: llvm.intr.memset
// CHECK-NOT: vector.fma
// CHECK: mxq.vector_dot vpdpbusd
// CHECK-NOT: vector.fma
// CHECK: llvm.intr.memset
// CHECK: vector.fma
func.func @power_of_two_scales_are_added_as_exponents(
    %a: memref<?x32xi8>, %as: memref<?x2xi8>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<mxfp4>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x32xi8>, memref<?x2xi8>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// Two K loops, each with 4 groups of four codes for each of 2 vectors.
// CHECK-LABEL: @float_scale_has_no_fallback(
// CHECK-COUNT-16: mxq.vector_dot vpdpbusd
// CHECK-NOT: mxq.vector_dot
func.func @float_scale_has_no_fallback(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<1x8x32x4xi8>, %ws: memref<1x4x32xi8>,
    %wt: memref<f32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<nvfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws, %wt : memref<1x8x32x4xi8>, memref<1x4x32xi8>, memref<f32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
