// RUN: mxq-opt %s --mxq-generate-cpu-kernels=target=haswell \
// RUN:   | FileCheck %s --implicit-check-not=llvm.call_intrinsic

// Codes are transposed as words, and scales as bytes.
// CHECK-LABEL: @packing_clears_padding_and_transposes(
// CHECK: llvm.intr.memset
// CHECK-COUNT-8: llvm.load {{.*}} -> vector<8xi32>
// CHECK-COUNT-24: vector.shuffle
// CHECK-COUNT-8: llvm.store {{.*}} : vector<8xi32>
// CHECK: {mxq.tasks}
// CHECK: llvm.intr.memset
// CHECK-COUNT-8: llvm.store {{.*}} : vector<8xi8>
func.func @packing_clears_padding_and_transposes(
    %codes: memref<32x64xi8>, %scales: memref<32x4xi8>, %packed_codes: memref<2x16x16x4xi8>,
    %packed_scales: memref<2x4x16xi8>) {
  mxq.repack {format = #mxq.format<mxfp4>, layout = #mxq.panels<16>}
      ins(%codes, %scales : memref<32x64xi8>, memref<32x4xi8>)
      outs(%packed_codes, %packed_scales : memref<2x16x16x4xi8>, memref<2x4x16xi8>)
  return
}

// CHECK-LABEL: @unpacking_has_no_padding_to_clear(
// CHECK-NOT: llvm.intr.memset
// CHECK-COUNT-8: llvm.store {{.*}} : vector<8xi32>
// CHECK-NOT: llvm.intr.memset
func.func @unpacking_has_no_padding_to_clear(
    %packed_codes: memref<2x16x16x4xi8>, %packed_scales: memref<2x4x16xi8>,
    %codes: memref<32x64xi8>, %scales: memref<32x4xi8>) {
  mxq.repack {format = #mxq.format<mxfp4>, layout = #mxq.panels<16>, inverse}
      ins(%packed_codes, %packed_scales : memref<2x16x16x4xi8>, memref<2x4x16xi8>)
      outs(%codes, %scales : memref<32x64xi8>, memref<32x4xi8>)
  return
}
