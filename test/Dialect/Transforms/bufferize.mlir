// RUN: mxq-opt %s --mxq-bufferize | FileCheck %s

!x = tensor<8x8xf32>

// CHECK-LABEL: @public_argument_is_not_overwritten
// CHECK: %[[COPY:.*]] = memref.alloc
// CHECK: memref.copy %arg0, %[[COPY]]
// CHECK: memref.store %arg1, %[[COPY]]
func.func @public_argument_is_not_overwritten(%x: !x, %value: f32, %i: index) -> !x {
  %y = tensor.insert %value into %x[%i, %i] : !x
  return %y : !x
}

// CHECK-LABEL: @private_argument_is_updated_in_place
// CHECK-NEXT: memref.store %arg1, %arg0
func.func private @private_argument_is_updated_in_place(%x: !x, %value: f32, %i: index) -> !x {
  %y = tensor.insert %value into %x[%i, %i] : !x
  return %y : !x
}

// CHECK-LABEL: @output_gets_a_new_buffer_without_a_copy
// CHECK-NEXT: %[[OUTPUT:.*]] = memref.alloc
// CHECK-NEXT: mxq.contract lhs(%arg0 : {{.*}} outs(%[[OUTPUT]] :
func.func private @output_gets_a_new_buffer_without_a_copy(%x: !x, %w: !x, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%w : !x) depth(%k) outs(%x : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @strided_input_is_copied
// CHECK: %[[VIEW:.*]] = memref.subview %arg0
// CHECK: linalg.copy ins(%[[VIEW]] : {{.*}}) outs(%[[DENSE:.*]] : memref<8x8xf32>)
// CHECK-NEXT: mxq.contract lhs(%[[DENSE]] :
func.func @strided_input_is_copied(%wide: tensor<8x16xf32>, %w: !x, %k: index) -> !x {
  %x = tensor.extract_slice %wide[0, 0] [8, 8] [1, 1] : tensor<8x16xf32> to !x
  %empty = tensor.empty() : !x
  %y = mxq.contract lhs(%x : !x) rhs(%w : !x) depth(%k) outs(%empty : !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @result_is_written_into_its_slice
// CHECK: %[[VIEW:.*]] = memref.subview %arg0[8, 0]
// CHECK: mxq.contract {{.*}} outs(%[[VIEW]] :
func.func private @result_is_written_into_its_slice(%tall: tensor<16x8xf32>, %x: !x, %k: index)
    -> tensor<16x8xf32> {
  %empty = tensor.empty() : !x
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%empty : !x) -> !x
  %updated = tensor.insert_slice %y into %tall[8, 0] [8, 8] [1, 1] : !x into tensor<16x8xf32>
  return %updated : tensor<16x8xf32>
}

// CHECK-LABEL: @large_splat_is_filled_at_run_time
// CHECK-NOT: memref.get_global
// CHECK: linalg.fill
func.func @large_splat_is_filled_at_run_time() -> tensor<2048x1024xf32> {
  %ones = arith.constant dense<1.0> : tensor<2048x1024xf32>
  return %ones : tensor<2048x1024xf32>
}
