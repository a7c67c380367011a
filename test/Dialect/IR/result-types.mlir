// Ops that infer their result type also accept compatible ones. The inferred
// types are tested in test/unit/DialectCApiTest.c.
// RUN: mxq-opt %s | FileCheck %s

!weights = !mxq.tensor<8x64, mxfp4>

// CHECK-LABEL: @matmul_result_is_more_static
// CHECK: mxq.scaled_matmul {{.*}} -> tensor<4x8xbf16>
func.func @matmul_result_is_more_static(%x: tensor<?x64xf32>, %w: !weights) {
  %y = mxq.scaled_matmul %x, %w : tensor<?x64xf32>, !weights -> tensor<4x8xbf16>
  return
}

// CHECK-LABEL: @matmul_result_differs_from_acc
// CHECK: mxq.scaled_matmul {{.*}} -> tensor<?x?xf16>
func.func @matmul_result_differs_from_acc(%x: tensor<4x64xf32>, %w: !weights, %acc: tensor<4x8xbf16>) {
  %y = mxq.scaled_matmul %x, %w acc(%acc : tensor<4x8xbf16>)
      : tensor<4x64xf32>, !weights -> tensor<?x?xf16>
  return
}

// CHECK-LABEL: @grouped_matmul_result_is_less_static
// CHECK: mxq.grouped_matmul {{.*}} -> tensor<?x8xf32>
func.func @grouped_matmul_result_is_less_static(
    %x: tensor<4x64xf32>, %w: !mxq.tensor<2x8x64, mxfp4>, %offsets: tensor<3xi32>) {
  %y = mxq.grouped_matmul %x, %w, %offsets
      : tensor<4x64xf32>, !mxq.tensor<2x8x64, mxfp4>, tensor<3xi32> -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @gather_result_is_less_static
// CHECK: mxq.gather {{.*}} -> tensor<2x?xf16>
func.func @gather_result_is_less_static(%w: !weights, %indices: tensor<2xi32>) {
  %rows = mxq.gather %w, %indices : !weights, tensor<2xi32> -> tensor<2x?xf16>
  return
}

// CHECK-LABEL: @slice_drops_some_unit_dimensions
// CHECK: mxq.extract_slice {{.*}} to !mxq.tensor<1x32, nvfp4>
func.func @slice_drops_some_unit_dimensions(%w: !mxq.tensor<4x8x64, nvfp4, scale_dims = 1>) {
  %row = mxq.extract_slice %w[1, 2, 32] [1, 1, 32]
      : !mxq.tensor<4x8x64, nvfp4, scale_dims = 1> to !mxq.tensor<1x32, nvfp4>
  return
}
