// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=haswell \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// CHECK-LABEL: @block_is_decoded_and_scaled(
// CHECK: %[[VALUES:.*]] = mxq.vector_decode "e2m1" %{{.*}} : vector<32xi32> to vector<32xf32>
// CHECK: %[[SCALED:.*]] = arith.mulf %[[VALUES]],
// CHECK: llvm.store %[[SCALED]],
func.func @block_is_decoded_and_scaled(
    %codes: memref<8x32xi8>, %scales: memref<8x2xi8>, %y: memref<8x64xf32>) {
  mxq.decode {format = #mxq.format<mxfp4>} ins(%codes, %scales : memref<8x32xi8>, memref<8x2xi8>)
      outs(%y : memref<8x64xf32>)
  return
}

// CHECK-LABEL: @non_temporal_stores_are_fenced(
// CHECK: llvm.store {{.*}} nontemporal
// CHECK: {mxq.tasks}
// CHECK: scf.if
// CHECK-NEXT: llvm.fence seq_cst
func.func @non_temporal_stores_are_fenced(
    %codes: memref<?x32xi8>, %scales: memref<?x2xi8>, %y: memref<?x64xf32>) {
  mxq.decode {format = #mxq.format<mxfp4>} ins(%codes, %scales : memref<?x32xi8>, memref<?x2xi8>)
      outs(%y : memref<?x64xf32>)
  return
}

// The x86 conversion instruction flushes subnormals.
// CHECK-LABEL: @bf16_is_rounded_with_integer_ops(
// CHECK-NOT: arith.truncf
// CHECK: arith.bitcast {{.*}} : vector<32xi16> to vector<32xbf16>
// CHECK-NOT: arith.truncf
func.func @bf16_is_rounded_with_integer_ops(
    %codes: memref<8x32xi8>, %scales: memref<8x2xi8>, %y: memref<8x64xbf16>) {
  mxq.decode {format = #mxq.format<mxfp4>} ins(%codes, %scales : memref<8x32xi8>, memref<8x2xi8>)
      outs(%y : memref<8x64xbf16>)
  return
}

// CHECK-LABEL: @invalid_gather_index_stores_nan(
// CHECK: mxq.vector_decode
// CHECK: } else {
// CHECK: arith.constant 0x7FC00000 : f32
func.func @invalid_gather_index_stores_nan(
    %codes: memref<8x32xi8>, %scales: memref<8x2xi8>, %y: memref<8x64xf32>,
    %indices: memref<8xi32>) {
  %rows = arith.constant 8 : index
  mxq.decode {format = #mxq.format<mxfp4>} ins(%codes, %scales : memref<8x32xi8>, memref<8x2xi8>)
      gather(%indices : memref<8xi32> below %rows) outs(%y : memref<8x64xf32>)
  return
}
