// The portable lowering of every op, finished and run by upstream's tools alone.
// RUN: mxq-opt %s --convert-mxq-to-linalg \
// RUN:   | mlir-opt --one-shot-bufferize=bufferize-function-boundaries \
// RUN:       --convert-linalg-to-loops --expand-strided-metadata --lower-affine \
// RUN:       --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm \
// RUN:       --reconcile-unrealized-casts \
// RUN:   | mlir-runner --entry-point-result=void --shared-libs=%runner_utils | FileCheck %s

!w = !mxq.tensor<2x4, mxfp4>
!packed = !mxq.tensor<2x4, mxfp4, layout = #mxq.panels<2>>
!experts = !mxq.tensor<2x2x4, nvfp4, scale_dims = 1>

func.func @print(%t: tensor<2x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = tensor.extract %t[%c0, %c0] : tensor<2x2xf32>
  %1 = tensor.extract %t[%c0, %c1] : tensor<2x2xf32>
  %2 = tensor.extract %t[%c1, %c0] : tensor<2x2xf32>
  %3 = tensor.extract %t[%c1, %c1] : tensor<2x2xf32>
  vector.print %0 : f32 punctuation <comma>
  vector.print %1 : f32 punctuation <comma>
  vector.print %2 : f32 punctuation <comma>
  vector.print %3 : f32
  return
}

func.func @main() {
  // This rounds to [[0.5, 1, -4, 6], [16, -0, 24, 48]].
  %x = arith.constant dense<[[0.5, 1.25, -5.0, 7.0], [14.0, -2.0, 24.0, 48.0]]> : tensor<2x4xf32>
  %w = mxq.quantize %x : tensor<2x4xf32> to !w

  // CHECK: 33, 126, -124, 117
  %codes, %scales = mxq.disassemble %w : !w to tensor<2x2xi8>, tensor<2x1xi8>
  %empty = tensor.empty() : tensor<2x2xf32>
  %bytes = linalg.map { arith.sitofp } ins(%codes : tensor<2x2xi8>) outs(%empty : tensor<2x2xf32>)
  call @print(%bytes) : (tensor<2x2xf32>) -> ()

  // CHECK-NEXT: 53.25, 200, 200, 3136
  %packed = mxq.relayout %w : !w to !packed
  %y = mxq.scaled_matmul %w, %packed : !w, !packed -> tensor<2x2xf32>
  call @print(%y) : (tensor<2x2xf32>) -> ()

  // CHECK-NEXT: 16, -0, nan, nan
  %indices = arith.constant dense<[1, 2]> : tensor<2xi32>
  %rows = mxq.gather %w, %indices : !w, tensor<2xi32> -> tensor<2x4xf32>
  %left = tensor.extract_slice %rows[0, 0] [2, 2] [1, 1] : tensor<2x4xf32> to tensor<2x2xf32>
  call @print(%left) : (tensor<2x2xf32>) -> ()

  // Every weight of expert 0 is 1 * 2 * 0.5, and of expert 1, 1 * 2 * 3.
  // CHECK-NEXT: 3.75, 3.75, 504, 504
  %ones = arith.constant dense<0x22> : tensor<2x2x2xi8>
  %twos = arith.constant dense<0x40> : tensor<2x2x1xi8>
  %t = arith.constant dense<[0.5, 3.0]> : tensor<2xf32>
  %experts = mxq.assemble %ones, %twos, %t
      : tensor<2x2x2xi8>, tensor<2x2x1xi8>, tensor<2xf32> to !experts
  %offsets = arith.constant dense<[0, 1, 2]> : tensor<3xi32>
  %z = mxq.grouped_matmul %x, %experts, %offsets
      : tensor<2x4xf32>, !experts, tensor<3xi32> -> tensor<2x2xf32>
  call @print(%z) : (tensor<2x2xf32>) -> ()

  // CHECK-NEXT: 6, 6, 6, 6
  %second = mxq.extract_slice %experts[1, 0, 0] [1, 2, 4] : !experts to !mxq.tensor<2x4, nvfp4>
  %values = mxq.dequantize %second : !mxq.tensor<2x4, nvfp4> to tensor<2x4xf32>
  %right = tensor.extract_slice %values[0, 2] [2, 2] [1, 1] : tensor<2x4xf32> to tensor<2x2xf32>
  call @print(%right) : (tensor<2x2xf32>) -> ()
  return
}
