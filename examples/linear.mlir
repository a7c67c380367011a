// A linear layer: 8-bit activations, made on the fly, times MXFP4 weights.
func.func @linear(%x: tensor<?x4096xf32>, %w: !mxq.tensor<4096x4096, mxfp4>)
    -> tensor<?x4096xf32> {
  %a = mxq.quantize %x : tensor<?x4096xf32> to !mxq.tensor<?x4096, q8>
  %y = mxq.scaled_matmul %a, %w
      : !mxq.tensor<?x4096, q8>, !mxq.tensor<4096x4096, mxfp4>
        -> tensor<?x4096xf32>
  return %y : tensor<?x4096xf32>
}
