// RUN: mxq-opt %s --mxq-expand-vector-ops | FileCheck %s --check-prefixes=CHECK,VECTOR
// RUN: mxq-opt %s --mxq-expand-vector-ops=scalarize-accesses=true \
// RUN:   | FileCheck %s --check-prefixes=CHECK,SCALAR

// CHECK-LABEL: @transfer_is_split_into_rows
// VECTOR-NOT: vector.transfer_read {{.*}} vector<2x4xf32>
// VECTOR: vector.{{(masked)?}}load {{.*}} vector<4xf32>
// SCALAR-NOT: vector.{{(masked)?}}load
// SCALAR: memref.load %arg0
func.func @transfer_is_split_into_rows(%m: memref<?x?xf32>, %i: index, %padding: f32)
    -> vector<2x4xf32> {
  %v = vector.transfer_read %m[%i, %i], %padding : memref<?x?xf32>, vector<2x4xf32>
  return %v : vector<2x4xf32>
}

// CHECK-LABEL: @multi_reduction_reduces_each_row
// CHECK-COUNT-2: vector.reduction <add>, {{.*}} : vector<4xf32> into f32
func.func @multi_reduction_reduces_each_row(%x: vector<2x4xf32>, %acc: vector<2xf32>)
    -> vector<2xf32> {
  %sums = vector.multi_reduction <add>, %x, %acc [1] : vector<2x4xf32> to vector<2xf32>
  return %sums : vector<2xf32>
}
