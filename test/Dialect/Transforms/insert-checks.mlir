// RUN: mxq-opt %s --mxq-insert-checks | FileCheck %s

// CHECK-LABEL: @static_sizes_need_no_check
// CHECK-NOT: mxq.assert
func.func @static_sizes_need_no_check(%x: tensor<4xf32>) -> tensor<2xf32> {
  %sum = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>)
      outs(%x : tensor<4xf32>) -> tensor<4xf32>
  %slice = tensor.extract_slice %sum[2] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %slice : tensor<2xf32>
}

// CHECK-LABEL: @dynamic_operand_sizes_must_agree
func.func @dynamic_operand_sizes_must_agree(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  // CHECK: mxq.assert %{{.*}}, "{{.*}}dimension 0 of operand 1 is {}, expected {}"
  // CHECK: linalg.add {mxq.checked}
  %sum = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>)
      outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %sum : tensor<?xf32>
}

// CHECK-LABEL: @index_passes_through_its_check
func.func @index_passes_through_its_check(%x: tensor<4xf32>, %i: index) -> f32 {
  // CHECK: %[[INDEX:.*]] = mxq.assert {{.*}} guards %arg1 : index
  // CHECK: tensor.extract %arg0[%[[INDEX]]]
  %element = tensor.extract %x[%i] : tensor<4xf32>
  return %element : f32
}

// CHECK-LABEL: @only_a_variable_divisor_is_checked
func.func @only_a_variable_divisor_is_checked(%a: i32, %b: i32) -> (i32, i32) {
  // CHECK: %[[DIVISOR:.*]] = mxq.assert {{.*}} guards %arg1 : i32
  // CHECK: arith.remui %arg0, %[[DIVISOR]]
  %remainder = arith.remui %a, %b : i32
  // CHECK-NOT: mxq.assert
  %c7 = arith.constant 7 : i32
  %quotient = arith.divui %a, %c7 : i32
  // CHECK: return
  return %remainder, %quotient : i32, i32
}

// CHECK-LABEL: @slice_is_checked_before_it_is_taken
// CHECK: mxq.assert {{.*}}are out of bounds for dimension 0 of size {}"
// CHECK: tensor.extract_slice {{.*}} {mxq.checked}
func.func @slice_is_checked_before_it_is_taken(%x: tensor<4xf32>, %i: index) -> tensor<2xf32> {
  %slice = tensor.extract_slice %x[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %slice : tensor<2xf32>
}

// CHECK-LABEL: @cast_to_static_size_is_checked
// CHECK: %[[SIZE:.*]] = tensor.dim %arg0
// CHECK: mxq.assert {{.*}}dimension 0 of the result is {}, expected {}" (%[[SIZE]],
// CHECK: tensor.cast
func.func @cast_to_static_size_is_checked(%x: tensor<?xf32>) -> tensor<4xf32> {
  %y = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @signed_division_checks_zero_and_overflow
// CHECK: %[[NONZERO:.*]] = mxq.assert {{.*}}division by zero" guards %arg1
// CHECK: %[[DIVISOR:.*]] = mxq.assert {{.*}}overflows" guards %[[NONZERO]]
// CHECK: arith.divsi %arg0, %[[DIVISOR]]
func.func @signed_division_checks_zero_and_overflow(%a: i32, %b: i32) -> i32 {
  %quotient = arith.divsi %a, %b : i32
  return %quotient : i32
}
