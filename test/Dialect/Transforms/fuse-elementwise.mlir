// RUN: mxq-opt %s --mxq-fuse-elementwise | FileCheck %s

!t = tensor<8xf32>
#identity = affine_map<(i) -> (i)>
#unary = {indexing_maps = [#identity, #identity], iterator_types = ["parallel"]}

// CHECK-LABEL: @chain_becomes_one_op
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.negf
// CHECK-NOT: linalg.generic
func.func @chain_becomes_one_op(%x: !t) -> !t {
  %exp = linalg.generic #unary ins(%x : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    %0 = math.exp %in : f32
    linalg.yield %0 : f32
  } -> !t
  %negated = linalg.generic #unary ins(%exp : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.negf %in : f32
    linalg.yield %0 : f32
  } -> !t
  return %negated : !t
}

// CHECK-LABEL: @producer_with_two_users_is_not_duplicated
// CHECK: math.exp
// CHECK-NEXT: linalg.yield
// CHECK-NOT: math.exp
func.func @producer_with_two_users_is_not_duplicated(%x: !t) -> (!t, !t) {
  %exp = linalg.generic #unary ins(%x : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    %0 = math.exp %in : f32
    linalg.yield %0 : f32
  } -> !t
  %negated = linalg.generic #unary ins(%exp : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.negf %in : f32
    linalg.yield %0 : f32
  } -> !t
  return %exp, %negated : !t, !t
}
