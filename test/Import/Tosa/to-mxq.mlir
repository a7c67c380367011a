// RUN: mxq-opt %s --convert-tosa-to-mxq | FileCheck %s --check-prefixes=CHECK,KEEP
// RUN: mxq-opt %s --convert-tosa-to-mxq=lower-others | FileCheck %s --check-prefixes=CHECK,LOWER

!data = tensor<1x4x64xf4E2M1FN>
!scales = tensor<1x4x2xf8E8M0FNU>
!floats = tensor<1x4x64xf32>
#block = #tosa.block_size<BLOCK_SIZE_32>

// CHECK-LABEL: @cast_to_block_scaled_uses_rule_tosa
// CHECK: mxq.quantize %arg0 rule = tosa : {{.*}} to !mxq.tensor<1x4x64, mxfp4>
// CHECK: mxq.disassemble
// CHECK-COUNT-2: mxq.unpack_codes
func.func @cast_to_block_scaled_uses_rule_tosa(%x: !floats) -> (!data, !scales) {
  %data, %scales = tosa.cast_to_block_scaled %x {block_size = #block}
      : (!floats) -> (!data, !scales)
  return %data, %scales : !data, !scales
}

// CHECK-LABEL: @cast_from_block_scaled_dequantizes
// CHECK: %[[CODES:.*]] = mxq.pack_codes %arg0
// CHECK: %[[SCALES:.*]] = mxq.pack_codes %arg1
// CHECK: %[[TENSOR:.*]] = mxq.assemble %[[CODES]], %[[SCALES]]
// CHECK: mxq.dequantize %[[TENSOR]]
func.func @cast_from_block_scaled_dequantizes(%data: !data, %scales: !scales) -> !floats {
  %x = tosa.cast_from_block_scaled %data, %scales {block_size = #block}
      : (!data, !scales) -> !floats
  return %x : !floats
}

// CHECK-LABEL: @unit_batch_of_weights_is_dropped
// CHECK: mxq.scaled_matmul {{.*}} : !mxq.tensor<1x4x64, mxfp4>, !mxq.tensor<4x64, mxfp4>
func.func @unit_batch_of_weights_is_dropped(%data: !data, %scales: !scales) -> tensor<1x4x4xf32> {
  %y = tosa.matmul_t_block_scaled %data, %scales, %data, %scales {block_size = #block}
      : (!data, !scales, !data, !scales) -> tensor<1x4x4xf32>
  return %y : tensor<1x4x4xf32>
}

// CHECK-LABEL: @mxint8_becomes_i8
// CHECK-SAME: (%arg0: tensor<1x4x64xi8>,
// CHECK: mxq.dequantize {{.*}} : !mxq.tensor<1x4x64, mxint8>
func.func @mxint8_becomes_i8(%data: tensor<1x4x64x!tosa.mxint8>, %scales: !scales) -> !floats {
  %x = tosa.cast_from_block_scaled %data, %scales {block_size = #block}
      : (tensor<1x4x64x!tosa.mxint8>, !scales) -> !floats
  return %x : !floats
}

// CHECK-LABEL: @other_ops_are_lowered_on_request
// KEEP: tosa.abs
// LOWER: linalg.generic
// LOWER: math.absf
func.func @other_ops_are_lowered_on_request(%x: !floats) -> !floats {
  %y = tosa.abs %x : (!floats) -> !floats
  return %y : !floats
}
