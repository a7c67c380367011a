// The layer that docs/architecture.md follows through every level.

!x = tensor<4096x4096xbf16>
!w = !mxq.tensor<4096x4096, mxfp4>
!y = tensor<4096x4096xf32>

func.func @layer(%x: !x, %w: !w) -> !y {
  %product = mxq.scaled_matmul %x, %w : !x, !w -> !y
  %y = linalg.square ins(%product : !y) outs(%product : !y) -> !y
  return %y : !y
}
