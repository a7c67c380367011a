// RUN: mxq-opt %s --convert-linalg-to-mxq --verify-diagnostics | FileCheck %s

!codes = tensor<4x2x32xf4E2M1FN>
!scales = tensor<4x2xf8E8M0FNU>
!floats = tensor<4x2x32xf32>
!y = tensor<4x4xf32>
#element = affine_map<(m, g, e) -> (m, g, e)>
#block = affine_map<(m, g, e) -> (m, g)>
#scaled = {indexing_maps = [#element, #block, #element],
           iterator_types = ["parallel", "parallel", "parallel"]}
#matmul = {
  indexing_maps = [affine_map<(m, n, g, e) -> (m, g, e)>, affine_map<(m, n, g, e) -> (n, g, e)>,
                   affine_map<(m, n, g, e) -> (n, g)>, affine_map<(m, n, g, e) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction", "reduction"]
}

// CHECK-LABEL: @scaled_contraction_becomes_a_matmul
// CHECK: %[[WEIGHTS:.*]] = mxq.assemble
// CHECK: mxq.scaled_matmul %{{.*}}, %[[WEIGHTS]] acc(%arg3 : {{.*}} !mxq.tensor<4x64, mxfp4>
// CHECK-NOT: linalg.generic
func.func @scaled_contraction_becomes_a_matmul(%x: !floats, %w: !codes, %s: !scales, %acc: !y)
    -> !y {
  %y = linalg.generic #matmul ins(%x, %w, %s : !floats, !codes, !scales) outs(%acc : !y) {
  ^bb0(%lhs: f32, %code: f4E2M1FN, %scale: f8E8M0FNU, %sum: f32):
    %rhs = arith.scaling_extf %code, %scale : f4E2M1FN, f8E8M0FNU to f32
    %product = arith.mulf %lhs, %rhs : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !y
  return %y : !y
}

// CHECK-LABEL: @floordiv_gives_the_block_size_and_weights_are_transposed
// CHECK: linalg.transpose ins(%arg1 :
// CHECK: mxq.scaled_matmul %arg0, {{.*}} !mxq.tensor<4x64, mxfp4>
func.func @floordiv_gives_the_block_size_and_weights_are_transposed(
    %x: tensor<4x64xf32>, %w: tensor<64x4xf4E2M1FN>, %s: !scales, %acc: !y) -> !y {
  %y = linalg.generic {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                     affine_map<(m, n, k) -> (n, k floordiv 32)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%x, %w, %s : tensor<4x64xf32>, tensor<64x4xf4E2M1FN>, !scales) outs(%acc : !y) {
  ^bb0(%lhs: f32, %code: f4E2M1FN, %scale: f8E8M0FNU, %sum: f32):
    %rhs = arith.scaling_extf %code, %scale : f4E2M1FN, f8E8M0FNU to f32
    %product = arith.mulf %lhs, %rhs : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !y
  return %y : !y
}

// CHECK-LABEL: @rounded_product_is_not_imported
// CHECK-NOT: mxq.scaled_matmul
// CHECK: linalg.generic
func.func @rounded_product_is_not_imported(%x: !floats, %w: !codes, %s: !scales, %acc: !y) -> !y {
  // expected-remark @+1 {{not imported as a matmul: arith.truncf rounds to bf16}}
  %y = linalg.generic #matmul ins(%x, %w, %s : !floats, !codes, !scales) outs(%acc : !y) {
  ^bb0(%lhs: f32, %code: f4E2M1FN, %scale: f8E8M0FNU, %sum: f32):
    %rhs = arith.scaling_extf %code, %scale : f4E2M1FN, f8E8M0FNU to f32
    %product = arith.mulf %lhs, %rhs : f32
    %rounded = arith.truncf %product : f32 to bf16
    %widened = arith.extf %rounded : bf16 to f32
    %next = arith.addf %sum, %widened : f32
    linalg.yield %next : f32
  } -> !y
  return %y : !y
}

// CHECK-LABEL: @codes_times_scales_become_a_dequantize
// CHECK: mxq.dequantize {{.*}} : !mxq.tensor<4x64, mxfp4> to tensor<4x64xf32>
// CHECK-NEXT: tensor.expand_shape
func.func @codes_times_scales_become_a_dequantize(%w: !codes, %s: !scales) -> !floats {
  %empty = tensor.empty() : !floats
  %x = linalg.generic #scaled ins(%w, %s : !codes, !scales) outs(%empty : !floats) {
  ^bb0(%code: f4E2M1FN, %scale: f8E8M0FNU, %out: f32):
    %value = arith.scaling_extf %code, %scale : f4E2M1FN, f8E8M0FNU to f32
    linalg.yield %value : f32
  } -> !floats
  return %x : !floats
}

// CHECK-LABEL: @ocp_quantizer_becomes_a_quantize
// CHECK-NOT: linalg.
// CHECK: mxq.quantize {{.*}} rule = floor : tensor<4x64xf32> to !mxq.tensor<4x64, mxfp4>
// CHECK-NOT: linalg.
func.func @ocp_quantizer_becomes_a_quantize(%x: !floats, %w: !codes, %s: !scales)
    -> (!codes, !scales) {
  %zeros = arith.constant dense<0.0> : tensor<4x2xf32>
  %quarter = arith.constant 0.25 : f32
  %amax = linalg.reduce ins(%x : !floats) outs(%zeros : tensor<4x2xf32>) dimensions = [2]
    (%in: f32, %running: f32) {
      %magnitude = math.absf %in : f32
      %next = arith.maximumf %magnitude, %running : f32
      linalg.yield %next : f32
    }
  %scales = linalg.map ins(%amax : tensor<4x2xf32>) outs(%s : !scales)
    (%in: f32, %out: f8E8M0FNU) {
      %ideal = arith.mulf %in, %quarter : f32
      %scale = arith.truncf %ideal : f32 to f8E8M0FNU
      linalg.yield %scale : f8E8M0FNU
    }
  %codes = linalg.generic #scaled ins(%x, %scales : !floats, !scales) outs(%w : !codes) {
  ^bb0(%in: f32, %scale: f8E8M0FNU, %out: f4E2M1FN):
    %code = arith.scaling_truncf %in, %scale : f32, f8E8M0FNU to f4E2M1FN
    linalg.yield %code : f4E2M1FN
  } -> !codes
  return %codes, %scales : !codes, !scales
}
