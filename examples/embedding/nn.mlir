// nn-opt nn.mlir --nn-to-mxq --mxq-lower
func.func @forward(%x: tensor<?x64xf32>) -> tensor<?x16xf32> {
  %w = arith.constant dense<0.5> : tensor<16x64xf32>
  %y = "nn.linear"(%x, %w) : (tensor<?x64xf32>, tensor<16x64xf32>) -> tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}
