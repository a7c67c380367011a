// RUN: mxq-opt %s --mxq-finishing-pipeline | FileCheck %s --check-prefixes=CHECK,MLIR
// RUN: mxq-opt %s --mxq-finishing-pipeline=c-interface | FileCheck %s --check-prefixes=CHECK,C

// CHECK-LABEL: llvm.func @allocates_through_runtime(
// MLIR-SAME: %arg0: i64)
// C-SAME: %arg0: !llvm.ptr)
// CHECK: llvm.call @_mlir_memref_to_llvm_alloc
// CHECK: llvm.call @consume
func.func @allocates_through_runtime(%size: index) attributes {mxq.signature = (index) -> ()} {
  %buffer = memref.alloc(%size) : memref<?xf32>
  call @consume(%buffer) : (memref<?xf32>) -> ()
  return
}

func.func private @consume(memref<?xf32>)
