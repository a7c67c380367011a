// RUN: mxq-opt %s --mxq-bufferize --split-input-file --verify-diagnostics | FileCheck %s

!x = tensor<8x8xf32>
#identity = affine_map<(m, n) -> (m, n)>
#unary = {indexing_maps = [#identity, #identity], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @residual_is_updated_in_place
// CHECK-NEXT: %[[PRODUCT:.*]] = memref.alloc
// CHECK-NEXT: mxq.fusion {
// CHECK-NEXT: mxq.contract lhs(%arg0 : {{.*}} outs(%[[PRODUCT]] :
// CHECK-NEXT: linalg.add ins(%[[PRODUCT]], %arg1 : {{.*}} outs(%arg1 :
// CHECK-NEXT: }
func.func private @residual_is_updated_in_place(%x: !x, %residual: !x, %k: index) -> !x {
  %z = mxq.fusion ins(%x, %residual : !x, !x) outs(%residual : !x) {
  ^bb0(%lhs: !x, %addend: !x, %out: !x):
    %empty = tensor.empty() : !x
    %y = mxq.contract lhs(%lhs : !x) rhs(%lhs : !x) depth(%k) outs(%empty : !x) -> !x
    %sum = linalg.add ins(%y, %addend : !x, !x) outs(%out : !x) -> !x
    mxq.yield %sum : !x
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @output_does_not_overwrite_the_lhs
// CHECK-NEXT: %[[OUTPUT:.*]] = memref.alloc
// CHECK-NOT: memref.copy
// CHECK: linalg.add ins(%{{.*}}, %arg0 : {{.*}} outs(%[[OUTPUT]] :
func.func private @output_does_not_overwrite_the_lhs(%x: !x, %k: index) -> !x {
  %z = mxq.fusion ins(%x : !x) outs(%x : !x) {
  ^bb0(%lhs: !x, %out: !x):
    %empty = tensor.empty() : !x
    %y = mxq.contract lhs(%lhs : !x) rhs(%lhs : !x) depth(%k) outs(%empty : !x) -> !x
    %sum = linalg.add ins(%y, %lhs : !x, !x) outs(%out : !x) -> !x
    mxq.yield %sum : !x
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @accumulator_that_may_alias_the_lhs_is_copied
// CHECK: memref.copy %arg1, %[[COPY:.*]] : memref<8x8xf32> to
// CHECK-NEXT: arith.select %arg2, %arg0, %[[COPY]]
// CHECK: linalg.generic {{.*}} outs(%arg1 :
func.func private @accumulator_that_may_alias_the_lhs_is_copied(%x: !x, %sum: !x, %condition: i1,
                                                                %k: index) -> !x {
  %selected = arith.select %condition, %x, %sum : !x
  %z = mxq.fusion ins(%selected : !x) outs(%sum : !x) {
  ^bb0(%lhs: !x, %init: !x):
    %empty = tensor.empty() : !x
    %y = mxq.contract lhs(%lhs : !x) rhs(%lhs : !x) depth(%k) outs(%empty : !x) -> !x
    %next = linalg.generic #unary ins(%y : !x) outs(%init : !x) {
    ^bb0(%in: f32, %out: f32):
      %0 = arith.addf %in, %out : f32
      linalg.yield %0 : f32
    } -> !x
    mxq.yield %next : !x
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @strided_lhs_is_copied_before_the_fusion
// CHECK: linalg.copy ins(%{{.*}}) outs(%[[DENSE:.*]] : memref<8x8xf32>)
// CHECK-NEXT: mxq.fusion {
// CHECK-NEXT: mxq.contract lhs(%[[DENSE]] :
func.func @strided_lhs_is_copied_before_the_fusion(%wide: tensor<8x16xf32>, %w: !x, %k: index)
    -> !x {
  %x = tensor.extract_slice %wide[0, 0] [8, 8] [1, 1] : tensor<8x16xf32> to !x
  %init = tensor.empty() : !x
  %z = mxq.fusion ins(%x, %w : !x, !x) outs(%init : !x) {
  ^bb0(%lhs: !x, %rhs: !x, %out: !x):
    %empty = tensor.empty() : !x
    %y = mxq.contract lhs(%lhs : !x) rhs(%rhs : !x) depth(%k) outs(%empty : !x) -> !x
    %exp = linalg.exp ins(%y : !x) outs(%out : !x) -> !x
    mxq.yield %exp : !x
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @strided_codes_are_copied_after_the_fusion
// CHECK: mxq.encode {{.*}} outs(%[[DENSE:[a-z_0-9]*]], %arg2 :
// CHECK-NEXT: }
// CHECK-NEXT: linalg.copy ins(%[[DENSE]] :
!codes = tensor<8x8xi8>
!scales = tensor<8x1xf32>
func.func private @strided_codes_are_copied_after_the_fusion(
    %x: !x, %wide: tensor<8x16xi8>, %scales: !scales) -> tensor<8x16xi8> {
  %codes = tensor.extract_slice %wide[0, 0] [8, 8] [1, 1] : tensor<8x16xi8> to !codes
  %q:2 = mxq.fusion ins(%x : !x) outs(%codes, %scales : !codes, !scales) {
  ^bb0(%in: !x, %out0: !codes, %out1: !scales):
    %empty = tensor.empty() : !x
    %y = linalg.exp ins(%in : !x) outs(%empty : !x) -> !x
    %0:2 = mxq.encode {format = #mxq.format<q8>, rule = #mxq.rule<nearest>} ins(%y : !x)
        outs(%out0, %out1 : !codes, !scales) -> !codes, !scales
    mxq.yield %0#0, %0#1 : !codes, !scales
  } -> !codes, !scales
  %updated = tensor.insert_slice %q#0 into %wide[0, 0] [8, 8] [1, 1] : !codes into tensor<8x16xi8>
  return %updated : tensor<8x16xi8>
}

// CHECK-LABEL: @yielded_input_is_copied_to_the_output
// CHECK: mxq.fusion {
// CHECK-NEXT: memref.copy %arg0, %arg1
func.func private @yielded_input_is_copied_to_the_output(%x: !x, %init: !x) -> !x {
  %z = mxq.fusion ins(%x : !x) outs(%init : !x) {
  ^bb0(%in: !x, %out: !x):
    mxq.yield %in : !x
  } -> !x
  return %z : !x
}

// -----

!x = tensor<8xf32>
func.func @swapped_outputs(%a: !x, %b: !x) -> (!x, !x) {
  // expected-error @+1 {{computes result 0 in the buffer of output 1}}
  %z:2 = mxq.fusion outs(%a, %b : !x, !x) {
  ^bb0(%first: !x, %second: !x):
    mxq.yield %second, %first : !x, !x
  } -> !x, !x
  return %z#0, %z#1 : !x, !x
}
