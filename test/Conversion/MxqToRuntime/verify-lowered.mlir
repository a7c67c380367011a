// RUN: mxq-opt %s --mxq-verify-lowered --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @llvm_dialect_is_accepted
llvm.func @llvm_dialect_is_accepted(%x: f32) -> f32 {
  llvm.return %x : f32
}

// -----

llvm.func @op_is_reported_instead_of_its_cast(%x: i64) {
  %index = builtin.unrealized_conversion_cast %x : i64 to index
  // expected-error @+1 {{mxq cannot lower 'arith.addi'}}
  %sum = arith.addi %index, %index : index
  llvm.return
}
