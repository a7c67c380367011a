// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=haswell \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// CHECK-LABEL: @lhs_is_packed_before_the_work_tiles(
// CHECK: scf.parallel
// CHECK: llvm.store {{.*}} : vector<32xi8>, !llvm.ptr
// CHECK-NOT: mxq.vector_dot
// CHECK: {mxq.tasks}
// CHECK: scf.parallel
// CHECK: mxq.vector_dot
// CHECK: {mxq.tasks}
// CHECK-COUNT-3: memref.dealloc
// CHECK-NEXT: return
func.func @lhs_is_packed_before_the_work_tiles(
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

// Codes, scales and the lhs each have a parallel loop before the work tiles.
// CHECK-LABEL: @default_layout_is_packed_into_panels(
// CHECK-COUNT-3: {mxq.tasks}
// CHECK: mxq.vector_dot
// CHECK: {mxq.tasks}
func.func @default_layout_is_packed_into_panels(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<32x32xi8>, %ws: memref<32x4xi8>,
    %wt: memref<f32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<nvfp4>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws, %wt : memref<32x32xi8>, memref<32x4xi8>, memref<f32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @prefetch_distance_comes_from_the_schedule(
// CHECK: arith.constant 4321 : index
// CHECK: llvm.intr.prefetch
// CHECK: mxq.vector_dot
func.func @prefetch_distance_comes_from_the_schedule(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<2x8x16x4xi8>, %ws: memref<2x4x16xi8>,
    %wt: memref<f32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<nvfp4>,
      rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 4321, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws, %wt : memref<2x8x16x4xi8>, memref<2x4x16xi8>, memref<f32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// CHECK-LABEL: @epilogue_adds_the_bias_before_rounding(
// CHECK: mxq.vector_dot
// CHECK: %[[SUM:.*]] = arith.addf {{.*}} : vector<16xf32>
// CHECK: arith.truncf %[[SUM]] : vector<16xf32> to vector<16xf16>
func.func @epilogue_adds_the_bias_before_rounding(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<2x8x16x4xi8>, %ws: memref<2x4x16xi8>,
    %wt: memref<f32>, %acc: memref<32xf32>, %y: memref<?x32xf16>) {
  %k = arith.constant 64 : index
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<nvfp4>,
      rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws, %wt : memref<2x8x16x4xi8>, memref<2x4x16xi8>, memref<f32>)
      depth(%k) acc(%acc : memref<32xf32>) outs(%y : memref<?x32xf16>)
  return
}
