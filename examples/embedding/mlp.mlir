// Two layers. The first's weights are an argument, and the second's a constant.
!up = !mxq.tensor<128x64, mxfp4>
!down = !mxq.tensor<4x128, nvfp4>

func.func @forward(%x: tensor<?x64xf32>, %up: !up) -> tensor<?x4xf32> {
  %q = mxq.quantize %x : tensor<?x64xf32> to !mxq.tensor<?x64, q8>
  %h = mxq.scaled_matmul %q, %up : !mxq.tensor<?x64, q8>, !up -> tensor<?x128xf32>
  %a = math.absf %h : tensor<?x128xf32>
  %floats = arith.constant dense<0.375> : tensor<4x128xf32>
  %down = mxq.quantize %floats : tensor<4x128xf32> to !down
  %y = mxq.scaled_matmul %a, %down : tensor<?x128xf32>, !down -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
