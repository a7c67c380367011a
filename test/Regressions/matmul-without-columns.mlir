// DEFINE: %{run} = mxq-run %s --check --input=random
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=sm_89 --simulate

// A matmul whose result has no columns launches no work.
func.func @main(%0: tensor<3x2x1x1xf32>,
    %2: !mxq.tensor<3x2x0x1, fp4se6>)
    -> (tensor<3x2x1x0xf32>) {
  %1 = arith.truncf %0 : tensor<3x2x1x1xf32> to tensor<3x2x1x1xbf16>
  %3 = mxq.scaled_matmul %1, %2
      : tensor<3x2x1x1xbf16>, !mxq.tensor<3x2x0x1, fp4se6>
      -> tensor<3x2x1x0xf32>
  return %3 : tensor<3x2x1x0xf32>
}
