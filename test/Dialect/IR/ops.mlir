// RUN: mxq-opt %s | mxq-opt | FileCheck %s
// RUN: mxq-opt %s --mlir-print-op-generic | mxq-opt | FileCheck %s
// The decomposed ops round-trip too, on tensors and on buffers.
// RUN: mxq-opt %s --mxq-decompose | mxq-opt --mxq-bufferize | mxq-opt --verify-roundtrip
// Every op runs, on both lowerings.
// RUN: mxq-run %s --input=random --check
// RUN: mxq-run %s --input=random --check --portable

!experts = !mxq.tensor<3x8x64, nvfp4, scale_dims = 1>
!table = !mxq.tensor<8x32, nvfp4>
!packed = !mxq.tensor<8x32, nvfp4, layout = #mxq.panels<4>>

// CHECK-LABEL: @every_op
func.func @every_op(%x: tensor<?x64xbf16>, %w: !experts, %offsets: tensor<4xi32>, %e: index)
    -> (tensor<?x8xf16>, tensor<4x32xf32>, tensor<8x8xf32>, tensor<?x64xf32>) {
  %t = arith.constant dense<0.5> : tensor<f32>
  // CHECK: mxq.quantize %{{.*}} rule = four_over_six tensor_scale(%{{.*}} : tensor<f32>) : tensor<?x64xbf16> to !mxq.tensor<?x64, nvfp4>
  %a = mxq.quantize %x rule = four_over_six tensor_scale(%t : tensor<f32>)
      : tensor<?x64xbf16> to !mxq.tensor<?x64, nvfp4>
  // CHECK: mxq.grouped_matmul %{{.*}}, %{{.*}}, %{{.*}} precision = fast :
  %y = mxq.grouped_matmul %a, %w, %offsets precision = fast
      : !mxq.tensor<?x64, nvfp4>, !experts, tensor<4xi32> -> tensor<?x8xf16>
  // CHECK: mxq.extract_slice %{{.*}}[%{{.*}}, 0, 32] [1, 8, 32]
  %half = mxq.extract_slice %w[%e, 0, 32] [1, 8, 32] : !experts to !table
  // CHECK: mxq.relayout
  %packed = mxq.relayout %half : !table to !packed
  // CHECK: mxq.gather
  %rows = mxq.gather %packed, %offsets : !packed, tensor<4xi32> -> tensor<4x32xf32>
  %ones = arith.constant dense<1.0> : tensor<8x8xf32>
  // CHECK: mxq.scaled_matmul %{{.*}}, %{{.*}} acc(%{{.*}} : tensor<8x8xf32>) :
  %z = mxq.scaled_matmul %packed, %packed acc(%ones : tensor<8x8xf32>)
      : !packed, !packed -> tensor<8x8xf32>
  // CHECK: mxq.disassemble
  %parts:3 = mxq.disassemble %a
      : !mxq.tensor<?x64, nvfp4> to tensor<?x32xi8>, tensor<?x4xi8>, tensor<f32>
  // CHECK: mxq.dim %{{.*}}, 0
  %m = mxq.dim %a, 0 : !mxq.tensor<?x64, nvfp4>
  // CHECK: mxq.assemble %{{.*}} sizes(%{{.*}})
  %b = mxq.assemble %parts#0, %parts#1, %t sizes(%m)
      : tensor<?x32xi8>, tensor<?x4xi8>, tensor<f32> to !mxq.tensor<?x64, nvfp4>
  // CHECK: mxq.dequantize
  %back = mxq.dequantize %b : !mxq.tensor<?x64, nvfp4> to tensor<?x64xf32>
  return %y, %rows, %z, %back : tensor<?x8xf16>, tensor<4x32xf32>, tensor<8x8xf32>, tensor<?x64xf32>
}
