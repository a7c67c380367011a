// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=haswell \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// A step of 32 products of E2M1 by i8 fits in i16, so pmaddwd widens once for each vector.
// CHECK-LABEL: @e2m1_step_accumulates_in_i16(
// CHECK-COUNT-8: mxq.vector_dot pmaddubsw {{.*}} : vector<32xi8> into vector<16xi16>
// CHECK: mxq.vector_dot pmaddwd {{.*}} : vector<16xi16> into vector<8xi32>
// CHECK-NOT: mxq.vector_dot pmaddwd
// CHECK-COUNT-8: mxq.vector_dot pmaddubsw
// CHECK: mxq.vector_dot pmaddwd
func.func @e2m1_step_accumulates_in_i16(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<2x8x16x4xi8>, %ws: memref<2x2x16xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<2x8x16x4xi8>, memref<2x2x16xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// Three K loops, each with 8 groups of four codes for each of 2 vectors.
// CHECK-LABEL: @every_k_loop_uses_pmaddubsw(
// CHECK-COUNT-48: mxq.vector_dot pmaddubsw
// CHECK-NOT: mxq.vector_dot pmaddubsw
func.func @every_k_loop_uses_pmaddubsw(
    %a: memref<?x32xi8>, %as: memref<?x2xi8>, %w: memref<2x8x16x4xi8>, %ws: memref<2x2x16xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<mxfp4>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x32xi8>, memref<?x2xi8>)
      rhs(%w, %ws : memref<2x8x16x4xi8>, memref<2x2x16xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @e2m3_products_are_widened_at_once(
// CHECK: %[[FIRST:.*]] = mxq.vector_dot pmaddubsw
// CHECK-NOT: mxq.vector_dot
// CHECK: %[[SUM:.*]] = mxq.vector_dot pmaddwd %[[FIRST]],
// CHECK: %[[SECOND:.*]] = mxq.vector_dot pmaddubsw
// CHECK: mxq.vector_dot pmaddwd %[[SECOND]], %{{.*}}, %[[SUM]] :
func.func @e2m3_products_are_widened_at_once(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<2x12x16x4xi8>, %ws: memref<2x2x16xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp6_e2m3>,
      rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<2x12x16x4xi8>, memref<2x2x16xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// pmaddubsw could saturate on two 8-bit operands.
// CHECK-LABEL: @unplanned_int8_by_int8_selects_fma(
// CHECK-NOT: mxq.vector_dot
// CHECK: vector.fma
// CHECK-NOT: mxq.vector_dot
func.func @unplanned_int8_by_int8_selects_fma(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<2x16x16x4xi8>,
    %ws: memref<2x2x16xf32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<q8>, rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<2x16x16x4xi8>, memref<2x2x16xf32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
