// RUN: mxq-opt %s --canonicalize --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @only_a_guard_is_erased_with_its_users
func.func @only_a_guard_is_erased_with_its_users(%ok: i1, %i: index) -> index {
  // CHECK-NEXT: mxq.assert %arg0, "{} and {}" (%arg1, %arg1)
  mxq.assert %ok, "{} and {}" (%i, %i)
  %unused = mxq.assert %ok, "unused" guards %i : index
  // CHECK-NEXT: mxq.assert %arg0, "used" guards %arg1 : index
  %used = mxq.assert %ok, "used" guards %i : index
  return %used : index
}

// CHECK-LABEL: @holds
// CHECK-NEXT: return %arg0
func.func @holds(%i: index) -> index {
  %true = arith.constant true
  mxq.assert %true, "never"
  %checked = mxq.assert %true, "never" guards %i : index
  return %checked : index
}

// -----

func.func @value_count(%ok: i1, %i: index) {
  // expected-error @+1 {{has 1 values for 2 placeholders}}
  mxq.assert %ok, "{} and {}" (%i)
  return
}
