// RUN: mxq-opt %s --convert-stablehlo-to-mxq --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=stablehlo

!data = tensor<4x64xf4E2M1FN>
!scales = tensor<4x2xf8E8M0FNU>
!y = tensor<4x4xf32>

// CHECK-LABEL: @custom_call_becomes_a_matmul
// CHECK: mxq.scaled_matmul {{.*}} : !mxq.tensor<4x64, mxfp4>, !mxq.tensor<4x64, mxfp4> ->
func.func @custom_call_becomes_a_matmul(%x: !data, %w: !data, %scales: !scales) -> !y {
  %y = "stablehlo.custom_call"(%x, %w, %scales, %scales)
      {call_target_name = "__op$block_scaled_dot"} : (!data, !data, !scales, !scales) -> !y
  return %y : !y
}

// CHECK-LABEL: @global_scale_is_applied_after_the_matmul
// CHECK: %[[PRODUCT:.*]] = mxq.scaled_matmul
// CHECK: linalg.generic {{.*}} ins(%[[PRODUCT]], %arg2 :
// CHECK: arith.mulf
func.func @global_scale_is_applied_after_the_matmul(%x: !data, %scales: !scales,
                                                    %global: tensor<f32>) -> !y {
  %y = "stablehlo.custom_call"(%x, %x, %scales, %scales, %global)
      {call_target_name = "__op$block_scaled_dot"}
      : (!data, !data, !scales, !scales, tensor<f32>) -> !y
  return %y : !y
}

// CHECK-LABEL: @padding_of_scales_is_dropped
// CHECK: tensor.extract_slice %{{.*}}[0, 0] [4, 2] [1, 1]
// CHECK: mxq.scaled_matmul
!padded = tensor<128x4xf8E8M0FNU>
func.func @padding_of_scales_is_dropped(%x: !data, %scales: !padded) -> !y {
  %y = "stablehlo.custom_call"(%x, %x, %scales, %scales) {
    call_target_name = "__op$block_scaled_dot",
    backend_config = "{\"block_scaled_dot_backend_config\": {\"block_size\": 32}}"
  } : (!data, !data, !padded, !padded) -> !y
  return %y : !y
}

// CHECK-LABEL: @composite_with_unit_scale_reads_plain_floats
// CHECK: mxq.scaled_matmul %arg0, %{{.*}} : tensor<4x64xbf16>, !mxq.tensor<4x64, mxfp4> ->
// CHECK-NOT: @decomposition
func.func @composite_with_unit_scale_reads_plain_floats(%x: tensor<4x64xbf16>, %w: !data,
                                                        %scales: !scales) -> !y {
  %one = "stablehlo.constant"() {value = dense<1.0> : tensor<1x1xbf16>} : () -> tensor<1x1xbf16>
  %y = "stablehlo.composite"(%x, %w, %one, %scales) {
    name = "xla.scaled_dot", decomposition = @decomposition,
    composite_attributes = {dimension_numbers = [[[1], [1]], [[], []]]}
  } : (tensor<4x64xbf16>, !data, tensor<1x1xbf16>, !scales) -> !y
  return %y : !y
}
func.func private @decomposition() {
  "stablehlo.other"() : () -> ()
  return
}

// -----

func.func @too_few_operands(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{has 2 operands, expected 3 to 5}}
  %y = "stablehlo.custom_call"(%x, %x) {call_target_name = "__op$block_scaled_dot"}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
