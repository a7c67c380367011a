// RUN: mxq-opt %s --emit-bytecode | mxq-opt --inline --loop-invariant-code-motion \
// RUN:   --resolve-ranked-shaped-type-result-dims --cse | FileCheck %s

!w = !mxq.tensor<8x64, mxfp4>

func.func private @quantize(%x: tensor<8x64xf32>) -> !w {
  %w = mxq.quantize %x : tensor<8x64xf32> to !w
  return %w : !w
}

// A loop may run no times, so a check of dynamic sizes stays in it.
// CHECK-LABEL: @hoists
// CHECK: %[[W:.*]] = mxq.quantize
// CHECK-NOT: mxq.quantize
// CHECK: scf.for
// CHECK-NEXT: mxq.scaled_matmul %{{.*}}, %[[W]]
// CHECK-NEXT: mxq.scaled_matmul %{{.*}}, %[[W]]
func.func @hoists(%x: tensor<?x?xf32>, %floats: tensor<8x64xf32>, %y0: tensor<?x8xf32>, %n: index)
    -> tensor<?x8xf32> {
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c1 to %n step %c1 iter_args(%y = %y0) -> tensor<?x8xf32> {
    %a = func.call @quantize(%floats) : (tensor<8x64xf32>) -> !w
    %b = func.call @quantize(%floats) : (tensor<8x64xf32>) -> !w
    %first = mxq.scaled_matmul %x, %a : tensor<?x?xf32>, !w -> tensor<?x8xf32>
    %next = mxq.scaled_matmul %x, %b acc(%first : tensor<?x8xf32>)
        : tensor<?x?xf32>, !w -> tensor<?x8xf32>
    scf.yield %next : tensor<?x8xf32>
  }
  return %sum : tensor<?x8xf32>
}

// CHECK-LABEL: @reifies
// CHECK-SAME: %[[X:.*]]: tensor<?x?xf32>, %[[W:.*]]: !mxq.tensor
// CHECK-DAG: %[[M:.*]] = tensor.dim %[[X]], %c0
// CHECK-DAG: %[[N:.*]] = mxq.dim %[[W]], 0
// CHECK-DAG: %[[K:.*]] = mxq.dim %[[W]], 1
// CHECK-DAG: %[[BYTES:.*]] = affine.apply {{.*}}[%[[K]]]
// CHECK: return %[[M]], %[[N]], %[[K]], %[[BYTES]]
func.func @reifies(%x: tensor<?x?xf32>, %w: !mxq.tensor<?x?, mxfp4>) -> (index, index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = mxq.scaled_matmul %x, %w : tensor<?x?xf32>, !mxq.tensor<?x?, mxfp4> -> tensor<?x?xf32>
  %floats = mxq.dequantize %w : !mxq.tensor<?x?, mxfp4> to tensor<?x?xf32>
  %codes, %scales = mxq.disassemble %w : !mxq.tensor<?x?, mxfp4> to tensor<?x?xi8>, tensor<?x?xi8>
  %m = tensor.dim %y, %c0 : tensor<?x?xf32>
  %n = tensor.dim %y, %c1 : tensor<?x?xf32>
  %k = tensor.dim %floats, %c1 : tensor<?x?xf32>
  %bytes = tensor.dim %codes, %c1 : tensor<?x?xi8>
  return %m, %n, %k, %bytes : index, index, index, index
}
