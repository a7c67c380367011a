// RUN: mxq-opt %s --mxq-lower --split-input-file --verify-diagnostics

func.func @unknown_dialect(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{is of a dialect that mxq does not know}}
  %y = "stablehlo.add"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @no_lowering(%x: memref<4xf32>, %y: memref<4xf32>) {
  // expected-error @+1 {{mxq cannot lower 'linalg.softmax'}}
  linalg.softmax dimension(0) ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @other_float(%x: f8E4M3FNUZ) -> f32 {
  // expected-error @+1 {{which is not one of OCP's narrow floats}}
  %y = arith.extf %x : f8E4M3FNUZ to f32
  return %y : f32
}

// -----

func.func @unranked(%x: tensor<*xf4E2M1FN>, %s: tensor<*xf8E8M0FNU>) -> tensor<*xf32> {
  // expected-error @+1 {{needs ranked tensors}}
  %y = tosa.cast_from_block_scaled %x, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<*xf4E2M1FN>, tensor<*xf8E8M0FNU>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

!x = tensor<1x4x64xf4E2M1FN>
!s = tensor<1x4x3xf8E8M0FNU>
func.func @uneven_blocks(%x: !x, %s: !s) -> tensor<1x4x4xf32> {
  // expected-error @+1 {{needs static sizes that give whole blocks}}
  %y = "stablehlo.custom_call"(%x, %x, %s, %s) {call_target_name = "__op$block_scaled_dot"}
      : (!x, !x, !s, !s) -> tensor<1x4x4xf32>
  return %y : tensor<1x4x4xf32>
}

// -----

func.func @short_resource() -> tensor<8xf4E2M1FN> {
  // expected-error @+1 {{has a resource of 3 bytes, and needs 4, or one for each code}}
  %codes = arith.constant dense_resource<codes> : tensor<8xf4E2M1FN>
  return %codes : tensor<8xf4E2M1FN>
}
{-# dialect_resources: { builtin: { codes: "0x01000000112233" } } #-}
