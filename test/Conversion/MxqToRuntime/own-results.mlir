// RUN: mxq-opt %s --mxq-own-results | FileCheck %s

// CHECK-LABEL: @returned_argument_is_copied
// CHECK: %[[COPY:.*]] = memref.alloc
// CHECK: linalg.copy ins(%arg0 {{.*}} outs(%[[COPY]]
// CHECK: return %[[COPY]]
func.func @returned_argument_is_copied(%x: memref<4xf32>) -> memref<4xf32>
    attributes {mxq.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  return %x : memref<4xf32>
}

// CHECK-LABEL: @repeated_allocation_is_copied_once
// CHECK: %[[FIRST:.*]] = memref.alloc
// CHECK: %[[COPY:.*]] = memref.alloc
// CHECK: linalg.copy ins(%[[FIRST]] {{.*}} outs(%[[COPY]]
// CHECK: return %[[FIRST]], %[[COPY]]
func.func @repeated_allocation_is_copied_once() -> (memref<4xf32>, memref<4xf32>)
    attributes {mxq.signature = () -> (tensor<4xf32>, tensor<4xf32>)} {
  %y = memref.alloc() : memref<4xf32>
  return %y, %y : memref<4xf32>, memref<4xf32>
}

// CHECK-LABEL: @function_without_signature_is_unchanged
// CHECK-NEXT: return %arg0
func.func @function_without_signature_is_unchanged(%x: memref<4xf32>) -> memref<4xf32> {
  return %x : memref<4xf32>
}
