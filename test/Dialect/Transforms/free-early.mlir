// RUN: mxq-opt %s --mxq-free-early | FileCheck %s --implicit-check-not=memref.dealloc

func.func private @read(memref<4xf32>)

// CHECK-LABEL: @buffer_is_freed_before_the_next_allocation
// CHECK-NEXT: %[[FIRST:.*]] = memref.alloc() {bufferization.manual_deallocation}
// CHECK-NEXT: call @read(%[[FIRST]])
// CHECK-NEXT: memref.dealloc %[[FIRST]]
// CHECK-NEXT: %[[SECOND:.*]] = memref.alloc()
// CHECK-NEXT: call @read(%[[SECOND]])
// CHECK-NEXT: memref.dealloc %[[SECOND]]
func.func @buffer_is_freed_before_the_next_allocation() {
  %first = memref.alloc() : memref<4xf32>
  call @read(%first) : (memref<4xf32>) -> ()
  %second = memref.alloc() : memref<4xf32>
  call @read(%second) : (memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: @view_extends_the_lifetime
// CHECK: call @read
// CHECK-NEXT: memref.dealloc
func.func @view_extends_the_lifetime() {
  %buffer = memref.alloc() : memref<2x2xf32>
  %view = memref.collapse_shape %buffer [[0, 1]] : memref<2x2xf32> into memref<4xf32>
  call @read(%view) : (memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: @buffer_used_in_a_loop_is_freed_after_it
// CHECK: call @read
// CHECK-NEXT: }
// CHECK-NEXT: memref.dealloc
func.func @buffer_used_in_a_loop_is_freed_after_it(%n: index) {
  %buffer = memref.alloc() : memref<4xf32>
  scf.for %i = %n to %n step %n {
    func.call @read(%buffer) : (memref<4xf32>) -> ()
  }
  return
}

// CHECK-LABEL: @selected_buffer_is_left_to_upstream
// CHECK-NEXT: memref.alloc() : memref<4xf32>
func.func @selected_buffer_is_left_to_upstream(%condition: i1, %other: memref<4xf32>) {
  %buffer = memref.alloc() : memref<4xf32>
  %selected = arith.select %condition, %buffer, %other : memref<4xf32>
  call @read(%selected) : (memref<4xf32>) -> ()
  return
}

// CHECK-LABEL: @final_copy_reuses_its_source
// CHECK-NEXT: %[[SOURCE:.*]] = memref.alloc()
// CHECK-NEXT: call @read(%[[SOURCE]])
// CHECK-NEXT: return %[[SOURCE]]
func.func @final_copy_reuses_its_source() -> memref<4xf32> {
  %source = memref.alloc() : memref<4xf32>
  call @read(%source) : (memref<4xf32>) -> ()
  %target = memref.alloc() : memref<4xf32>
  memref.copy %source, %target : memref<4xf32> to memref<4xf32>
  return %target : memref<4xf32>
}
