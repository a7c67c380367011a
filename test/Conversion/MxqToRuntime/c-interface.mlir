// RUN: mxq-opt %s --mxq-convert-to-c-interface --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// CHECK-LABEL: @scalar_result_is_stored_through_pointer
// CHECK-SAME: (%{{.*}}: !llvm.ptr) {
// CHECK: %[[X:.*]] = llvm.load {{.*}} -> f32
// CHECK: %[[RESULT:.*]] = llvm.load {{.*}} -> !llvm.ptr
// CHECK: "result 0 is null"
// CHECK: llvm.store %[[X]], %[[RESULT]]
// CHECK-NEXT: return{{$}}
func.func @scalar_result_is_stored_through_pointer(%x: f32) -> f32
    attributes {mxq.signature = (f32) -> f32} {
  return %x : f32
}

// -----

func.func @result_without_allocation(%x: memref<4xf32>) -> memref<4xf32>
    attributes {mxq.signature = (tensor<4xf32>) -> tensor<4xf32>} {
  // expected-error @+1 {{--mxq-own-results}}
  return %x : memref<4xf32>
}

// -----

// CHECK-LABEL: @caller_buffer_replaces_allocation
// CHECK: "argument 0 has an invalid dimension 0
// CHECK: "argument 0 is null, or is not aligned to 4 bytes"
// CHECK: "result 0 overlaps an argument or another result"
// CHECK-NOT: memref.alloc
// CHECK: "result 0 has sizes that differ
// CHECK-NOT: memref.alloc
// CHECK: memref.copy
func.func @caller_buffer_replaces_allocation(%x: memref<?xf32>, %size: index) -> memref<?xf32>
    attributes {mxq.signature = (tensor<?xf32>, index) -> tensor<?xf32>} {
  %y = memref.alloc(%size) : memref<?xf32>
  memref.copy %x, %y : memref<?xf32> to memref<?xf32>
  return %y : memref<?xf32>
}

// -----

!packed = !mxq.tensor<16x32, mxfp4, layout = #mxq.panels<16>>

// CHECK-LABEL: @prepared_is_checked_before_parts_are_loaded
// CHECK: %[[PREPARED:.*]] = llvm.load {{.*}} -> !llvm.ptr
// CHECK-NOT: llvm.load
// CHECK: call @mxq_check_prepared(%[[PREPARED]],
// CHECK-COUNT-2: llvm.load {{.*}} -> !llvm.ptr
func.func @prepared_is_checked_before_parts_are_loaded(
    %codes: memref<1x4x16x4xi8>, %scales: memref<1x1x16xi8>)
    attributes {mxq.signature = (!packed) -> ()} {
  return
}

// -----

// expected-error @+1 {{has 2 arguments, but mxq.signature decomposes to 3}}
func.func @rejects_missing_size(%codes: memref<?xi8>, %scales: memref<?xi8>)
    attributes {mxq.signature = (!mxq.tensor<?, mxfp4>) -> ()} {
  return
}

// -----

// expected-error @+1 {{argument 0 has the type 'tensor<4xf32>', but mxq.signature decomposes to a memref of rank 1}}
func.func @rejects_tensor(%x: tensor<4xf32>) attributes {mxq.signature = (tensor<4xf32>) -> ()} {
  return
}

// -----

// expected-error @+1 {{mxq.signature has the type 'vector<2xf32>', which cannot be passed from the host}}
func.func @rejects_vector(%x: vector<2xf32>) attributes {mxq.signature = (vector<2xf32>) -> ()} {
  return
}
