// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=haswell --split-input-file --verify-diagnostics

func.func @target_lacks_bf16_dot(
    %a: memref<?x64xbf16>, %w: memref<2x8x16x4xi8>, %ws: memref<2x2x16xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  // expected-error @below {{has microkernel bf16_dot, which target 'haswell' does not support}}
  mxq.contract {
      rhs_format = #mxq.format<mxfp4>, rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = bf16_dot>}
      lhs(%a : memref<?x64xbf16>)
      rhs(%w, %ws : memref<2x8x16x4xi8>, memref<2x2x16xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// -----

func.func @float_lhs_cannot_use_int8_dot(
    %a: memref<?x64xf32>, %w: memref<2x8x16x4xi8>, %ws: memref<2x2x16xi8>, %y: memref<?x32xf32>)
    {
  %k = arith.constant 64 : index
  // expected-error @below {{has microkernel int8_dot, which target 'haswell' does not support}}
  mxq.contract {
      rhs_format = #mxq.format<mxfp4>, rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a : memref<?x64xf32>)
      rhs(%w, %ws : memref<2x8x16x4xi8>, memref<2x2x16xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// -----

func.func @pmaddubsw_would_saturate(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<2x16x16x4xi8>,
    %ws: memref<2x2x16xf32>, %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  // expected-error @below {{has microkernel int8_dot, which target 'haswell' does not support}}
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<q8>, rhs_layout = #mxq.panels<16>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<2x16x16x4xi8>, memref<2x2x16xf32>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}

// -----

func.func @panels_of_another_target(
    %a: memref<?x64xi8>, %as: memref<?x2xf32>, %w: memref<1x8x32x4xi8>, %ws: memref<1x2x32xi8>,
    %y: memref<?x32xf32>) {
  %k = arith.constant 64 : index
  // expected-error @below {{has weights that were packed for another target}}
  mxq.contract {
      lhs_format = #mxq.format<q8>, rhs_format = #mxq.format<mxfp4>,
      rhs_layout = #mxq.panels<32>,
      schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0, microkernel = int8_dot>}
      lhs(%a, %as : memref<?x64xi8>, memref<?x2xf32>)
      rhs(%w, %ws : memref<1x8x32x4xi8>, memref<1x2x32xi8>)
      depth(%k) outs(%y : memref<?x32xf32>)
  return
}
