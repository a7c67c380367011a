// RUN: mxq-run %s --input=random --fuse-dequantize --check | FileCheck %s
// CHECK: every op agrees

// A dequantization, a transposition and a matmul, in the form that torch-mlir emits.
#codes = affine_map<(n, g, e) -> (n, g, e)>
#scales = affine_map<(n, g, e) -> (n, g, 0)>
!w = tensor<32x64xf32>
!s = tensor<32x2xf32>
!blocks = tensor<32x2x32xf32>
!y = tensor<4x32xf32>

func.func @main(%x: tensor<4x64xf32>, %codes: tensor<32x64xf8E4M3FN>,
    %scales: tensor<32x2xf8E8M0FNU>) -> !y {
  %c = arith.extf %codes : tensor<32x64xf8E4M3FN> to !w
  %s = arith.extf %scales : tensor<32x2xf8E8M0FNU> to !s
  %c3 = tensor.expand_shape %c [[0], [1, 2]] output_shape [32, 2, 32] : !w into !blocks
  %s3 = tensor.expand_shape %s [[0], [1, 2]] output_shape [32, 2, 1] : !s into tensor<32x2x1xf32>
  %e0 = tensor.empty() : !blocks
  %w3 = linalg.elementwise kind=#linalg.elementwise_kind<mul>
      indexing_maps = [#codes, #scales, #codes]
      ins(%c3, %s3 : !blocks, tensor<32x2x1xf32>) outs(%e0 : !blocks) -> !blocks
  %w = tensor.collapse_shape %w3 [[0], [1, 2]] : !blocks into !w
  %e1 = tensor.empty() : tensor<64x32xf32>
  %t = linalg.transpose ins(%w : !w) outs(%e1 : tensor<64x32xf32>) permutation = [1, 0]
  %zero = arith.constant 0.0 : f32
  %e2 = tensor.empty() : !y
  %zeros = linalg.fill ins(%zero : f32) outs(%e2 : !y) -> !y
  %y = linalg.matmul ins(%x, %t : tensor<4x64xf32>, tensor<64x32xf32>) outs(%zeros : !y) -> !y
  return %y : !y
}
