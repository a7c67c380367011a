// RUN: mxq-opt %s --mxq-expand-control-flow | FileCheck %s --implicit-check-not=scf.

// CHECK-LABEL: @nested_conditionals_become_branches
// CHECK-COUNT-2: cf.cond_br
// CHECK: memref.store
func.func @nested_conditionals_become_branches(%condition: i1, %x: f32, %m: memref<f32>) {
  scf.if %condition {
    scf.if %condition {
      memref.store %x, %m[] : memref<f32>
    }
  }
  return
}

// The pass converts them in reverse.
// CHECK-LABEL: @consecutive_loops_keep_their_order
// CHECK: cf.cond_br
// CHECK: arith.addf
// CHECK: cf.cond_br
// CHECK: arith.mulf
func.func @consecutive_loops_keep_their_order(%n: index, %x: f32) -> f32 {
  %sum = scf.for %i = %n to %n step %n iter_args(%acc = %x) -> f32 {
    %next = arith.addf %acc, %x : f32
    scf.yield %next : f32
  }
  %product = scf.for %i = %n to %n step %n iter_args(%acc = %sum) -> f32 {
    %next = arith.mulf %acc, %x : f32
    scf.yield %next : f32
  }
  return %product : f32
}
