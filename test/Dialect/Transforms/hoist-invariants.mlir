// RUN: mxq-opt %s --mxq-hoist-invariants | FileCheck %s

// The loop may have no iteration, and the slice is then never checked.
// CHECK-LABEL: @checked_op_stays_below_its_check
// CHECK: arith.negf
// CHECK: scf.for
// CHECK: mxq.assert
// CHECK: tensor.extract_slice
func.func @checked_op_stays_below_its_check(%x: tensor<4xf32>, %init: tensor<2xf32>, %i: index,
                                            %is_valid: i1) -> tensor<2xf32> {
  %result = scf.for %k = %i to %i step %i iter_args(%sum = %init) -> tensor<2xf32> {
    %negated = arith.negf %x : tensor<4xf32>
    mxq.assert %is_valid, "the slice is out of bounds"
    %slice = tensor.extract_slice %negated[%i] [2] [1] {mxq.checked}
        : tensor<4xf32> to tensor<2xf32>
    %next = arith.addf %sum, %slice : tensor<2xf32>
    scf.yield %next : tensor<2xf32>
  }
  return %result : tensor<2xf32>
}

// CHECK-LABEL: @user_of_guarded_index_stays_in_the_loop
// CHECK: scf.for
// CHECK-NEXT: mxq.assert
// CHECK-NEXT: tensor.extract
func.func @user_of_guarded_index_stays_in_the_loop(%x: tensor<4xf32>, %init: f32, %i: index,
                                                   %is_valid: i1) -> f32 {
  %result = scf.for %k = %i to %i step %i iter_args(%sum = %init) -> f32 {
    %checked = mxq.assert %is_valid, "the index is out of bounds" guards %i : index
    %element = tensor.extract %x[%checked] : tensor<4xf32>
    %next = arith.addf %sum, %element : f32
    scf.yield %next : f32
  }
  return %result : f32
}
