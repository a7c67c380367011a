// RUN: mxq-opt %s --mxq-expand-tensor-ops | FileCheck %s

// CHECK-LABEL: @bf16_softmax_is_computed_in_f32
// CHECK-NOT: linalg.softmax
// CHECK: math.exp %{{.*}} : f32
func.func @bf16_softmax_is_computed_in_f32(%x: tensor<2x8xbf16>) -> tensor<2x8xbf16> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x8xbf16>) outs(%x : tensor<2x8xbf16>)
      -> tensor<2x8xbf16>
  return %y : tensor<2x8xbf16>
}

// CHECK-LABEL: @dynamic_alloca_moves_to_the_heap
// CHECK: memref.alloca() : memref<4096xf32>
// CHECK: memref.alloc(%arg0) : memref<?xf32>
func.func @dynamic_alloca_moves_to_the_heap(%size: index) {
  %small = memref.alloca() : memref<4096xf32>
  %dynamic = memref.alloca(%size) : memref<?xf32>
  memref.copy %small, %dynamic : memref<4096xf32> to memref<?xf32>
  return
}

// CHECK-LABEL: @gather_reads_the_index_and_then_the_source
// CHECK: linalg.generic
// CHECK: %[[INDEX:.*]] = tensor.extract %arg1
// CHECK: tensor.extract %arg0[%[[INDEX]],
func.func @gather_reads_the_index_and_then_the_source(%x: tensor<8x4xf32>,
                                                      %indices: tensor<2x1xindex>)
    -> tensor<2x4xf32> {
  %rows = tensor.gather %x[%indices] gather_dims([0])
      : (tensor<8x4xf32>, tensor<2x1xindex>) -> tensor<2x4xf32>
  return %rows : tensor<2x4xf32>
}
