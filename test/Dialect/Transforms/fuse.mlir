// RUN: mxq-opt %s --mxq-fuse=target=znver5 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,CPU --implicit-check-not=mxq.fusion
// RUN: mxq-opt %s --mxq-fuse=target=sm_90a \
// RUN:   | FileCheck %s --check-prefixes=CHECK,GPU --implicit-check-not=mxq.fusion
// RUN: not mxq-opt %s --mxq-fuse=target=sm_1 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: {{.*}}sm_1

!x = tensor<64x64xf32>
!dynamic = tensor<?x64xf32>
!codes = tensor<64x64xi8>
!scales = tensor<64x2xf32>
#identity = affine_map<(m, n) -> (m, n)>
#transposed = affine_map<(m, n) -> (n, m)>
#unary = {indexing_maps = [#identity, #identity], iterator_types = ["parallel", "parallel"]}

// CHECK-LABEL: @elementwise_op_joins_matmul
// CHECK: %[[RESULT:.*]] = mxq.fusion ins(%arg0, %arg1 : {{.*}}) outs(%arg2 :
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor<64x64xf32>, %[[W:.*]]: tensor<64x64xf32>, %[[OUT:.*]]: tensor<64x64xf32>)
// CHECK-NEXT: %[[EMPTY:.*]] = tensor.empty()
// CHECK-NEXT: %[[PRODUCT:.*]] = mxq.contract lhs(%[[X]] : {{.*}} rhs(%[[W]] : {{.*}} outs(%[[EMPTY]] :
// CHECK-NEXT: %[[SUM:.*]] = linalg.add ins(%[[PRODUCT]], %[[X]] : {{.*}} outs(%[[OUT]] :
// CHECK-NEXT: mxq.yield %[[SUM]]
// CHECK: return %[[RESULT]]
func.func @elementwise_op_joins_matmul(%x: !x, %w: !x, %init: !x, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%w : !x) depth(%k) outs(%init : !x) -> !x
  %z = linalg.add ins(%y, %x : !x, !x) outs(%init : !x) -> !x
  return %z : !x
}

// CHECK-LABEL: @check_and_dim_between_the_ops_do_not_prevent_fusion
// CHECK: tensor.dim %arg2
// CHECK: mxq.assert
// CHECK: mxq.fusion
func.func @check_and_dim_between_the_ops_do_not_prevent_fusion(
    %x: !dynamic, %w: !x, %init: !dynamic, %k: index) -> !dynamic {
  %c0 = arith.constant 0 : index
  %y = mxq.contract lhs(%x : !dynamic) rhs(%w : !x) depth(%k) outs(%init : !dynamic) -> !dynamic
  %row_count = tensor.dim %y, %c0 : !dynamic
  %is_valid = arith.cmpi eq, %row_count, %k : index
  mxq.assert %is_valid, "the sizes differ"
  %z = linalg.exp ins(%y : !dynamic) outs(%init : !dynamic) -> !dynamic
  return %z : !dynamic
}

// CHECK-LABEL: @product_read_as_init_becomes_an_input
// CHECK: mxq.fusion ins(%arg0 : {{.*}}) outs(%arg1 :
// CHECK: %[[PRODUCT:.*]] = mxq.contract
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %[[PRODUCT]] :
// CHECK-NEXT: ^bb0(%[[X:.*]]: f32, %[[Y:.*]]: f32, %{{.*}}: f32)
// CHECK-NEXT: arith.subf %[[Y]], %[[X]]
func.func @product_read_as_init_becomes_an_input(%x: !x, %init: !x, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%init : !x) -> !x
  %z = linalg.generic #unary ins(%x : !x) outs(%y : !x) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.subf %out, %in : f32
    linalg.yield %0 : f32
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @last_of_two_matmuls_is_fused
// CHECK-NEXT: mxq.contract lhs(%arg0
// CHECK-NEXT: mxq.fusion ins(%arg1,
func.func @last_of_two_matmuls_is_fused(%x: !x, %w: !x, %k: index) -> !x {
  %gate = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %up = mxq.contract lhs(%w : !x) rhs(%w : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.mul ins(%up, %gate : !x, !x) outs(%x : !x) -> !x
  return %z : !x
}

// CHECK-LABEL: @product_with_a_second_user_is_stored
func.func @product_with_a_second_user_is_stored(%x: !x, %k: index) -> (!x, !x) {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.exp ins(%y : !x) outs(%x : !x) -> !x
  return %y, %z : !x, !x
}

// CHECK-LABEL: @transposed_read_is_not_fused
func.func @transposed_read_is_not_fused(%x: !x, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.generic {indexing_maps = [#transposed, #identity],
                       iterator_types = ["parallel", "parallel"]} ins(%y : !x) outs(%x : !x) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @product_read_in_the_body_is_stored
func.func @product_read_in_the_body_is_stored(%x: !x, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.generic #unary ins(%y : !x) outs(%x : !x) {
  ^bb0(%in: f32, %out: f32):
    %other = tensor.extract %y[%k, %k] : !x
    %0 = arith.addf %in, %other : f32
    linalg.yield %0 : f32
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @matmul_does_not_move_below_a_store
func.func @matmul_does_not_move_below_a_store(%buffer: memref<64x64xf32>, %init: !x, %k: index,
                                              %value: f32) -> !x {
  %x = bufferization.to_tensor %buffer restrict : memref<64x64xf32> to !x
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%init : !x) -> !x
  scf.for %i = %k to %k step %k {
    memref.store %value, %buffer[%i, %i] : memref<64x64xf32>
  }
  %z = linalg.exp ins(%y : !x) outs(%init : !x) -> !x
  return %z : !x
}

// CHECK-LABEL: @matmul_does_not_move_into_a_loop
func.func @matmul_does_not_move_into_a_loop(%x: !x, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = scf.for %i = %k to %k step %k iter_args(%sum = %x) -> !x {
    %next = linalg.add ins(%y, %sum : !x, !x) outs(%sum : !x) -> !x
    scf.yield %next : !x
  }
  return %z : !x
}

// CHECK-LABEL: @body_with_a_check_is_not_fused
func.func @body_with_a_check_is_not_fused(%x: !x, %k: index, %is_valid: i1) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.generic #unary ins(%y : !x) outs(%x : !x) {
  ^bb0(%in: f32, %out: f32):
    %0 = mxq.assert %is_valid, "the element is invalid" guards %in : f32
    linalg.yield %0 : f32
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @scalar_body_is_fused_only_on_a_gpu
// GPU: mxq.fusion ins(%arg0, %arg1 :
// GPU-NEXT: ^bb0(%{{.*}}: tensor<64x64xf32>, %[[TABLE:.*]]: tensor<64xf32>,
// GPU: tensor.extract %[[TABLE]]
func.func @scalar_body_is_fused_only_on_a_gpu(%x: !x, %table: tensor<64xf32>, %k: index) -> !x {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.generic #unary ins(%y : !x) outs(%x : !x) {
  ^bb0(%in: f32, %out: f32):
    %row = linalg.index 0 : index
    %bias = tensor.extract %table[%row] : tensor<64xf32>
    %0 = arith.addf %in, %bias : f32
    linalg.yield %0 : f32
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @encode_joins_epilogue_on_a_cpu
// CHECK: mxq.fusion
// CHECK: mxq.contract
// CHECK: linalg.exp
// GPU-NEXT: mxq.yield
// CHECK: mxq.encode
// CPU-NEXT: mxq.yield
func.func @encode_joins_epilogue_on_a_cpu(%x: !x, %codes: !codes, %scales: !scales, %k: index)
    -> (!codes, !scales) {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %z = linalg.exp ins(%y : !x) outs(%x : !x) -> !x
  %q:2 = mxq.encode {format = #mxq.format<q8>, rule = #mxq.rule<nearest>} ins(%z : !x)
      outs(%codes, %scales : !codes, !scales) -> !codes, !scales
  return %q#0, %q#1 : !codes, !scales
}

// CHECK-LABEL: @encode_joins_matmul_on_a_cpu
// CPU: mxq.fusion
// CPU: mxq.contract
// CPU-NEXT: mxq.encode
// CPU-NEXT: mxq.yield
func.func @encode_joins_matmul_on_a_cpu(%x: !x, %codes: !codes, %scales: !scales, %k: index)
    -> (!codes, !scales) {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %q:2 = mxq.encode {format = #mxq.format<q8>, rule = #mxq.rule<nearest>} ins(%y : !x)
      outs(%codes, %scales : !codes, !scales) -> !codes, !scales
  return %q#0, %q#1 : !codes, !scales
}

// CHECK-LABEL: @block_wider_than_a_panel_is_not_fused
func.func @block_wider_than_a_panel_is_not_fused(%x: !x, %codes: !codes,
                                                 %scales: tensor<64x1xf32>, %k: index) -> !codes {
  %y = mxq.contract lhs(%x : !x) rhs(%x : !x) depth(%k) outs(%x : !x) -> !x
  %q:2 = mxq.encode {format = #mxq.format<i8, f32, 64>, rule = #mxq.rule<nearest>} ins(%y : !x)
      outs(%codes, %scales : !codes, tensor<64x1xf32>) -> !codes, tensor<64x1xf32>
  return %q#0 : !codes
}

// The init is no longer written, so the body reads it as an input.
// CHECK-LABEL: @elementwise_op_joins_encode_on_a_cpu
// CPU: mxq.fusion ins(%arg0, %arg1 : {{.*}}) outs(%arg2, %arg3 :
// CPU: %[[EMPTY:.*]] = tensor.empty()
// CPU-NEXT: linalg.generic {{.*}} ins(%{{.*}}, %{{.*}} : {{.*}}) outs(%[[EMPTY]] :
// CPU: mxq.encode
// CPU-NEXT: mxq.yield
func.func @elementwise_op_joins_encode_on_a_cpu(%x: !x, %residual: !x, %codes: !codes,
                                                %scales: !scales) -> (!codes, !scales) {
  %y = linalg.generic #unary ins(%x : !x) outs(%residual : !x) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.addf %in, %out : f32
    linalg.yield %0 : f32
  } -> !x
  %q:2 = mxq.encode {format = #mxq.format<q8>, rule = #mxq.rule<nearest>} ins(%y : !x)
      outs(%codes, %scales : !codes, !scales) -> !codes, !scales
  return %q#0, %q#1 : !codes, !scales
}
