// An index in mxq.sources must be one of the source function's.
// RUN: not mxq-run %s --function=user --input=random 2>&1 | FileCheck %s

// CHECK: mxq.sources of @prepare has the index 5, expected an unused index below 1
func.func @prepare(%x: f32) -> f32 attributes {mxq.prepares = "user", mxq.sources = array<i64: 5>} {
  return %x : f32
}

func.func @user(%x: f32) {
  return
}
