// DEFINE: %{run} = mxq-run %s --check --input=random
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=gfx950 --simulate

// A matmul on an empty batch that a branch yields.
func.func @main(%0: !mxq.tensor<3x1x9x15, q8>,
    %2: tensor<i32>,
    %4: !mxq.tensor<0x0x1x15, mxfp6_e2m3>)
    -> (tensor<0x0x1x1xf32>) {
  %1 = mxq.extract_slice %0[1, 1, 6, 0] [0, 0, 1, 15]
      : !mxq.tensor<3x1x9x15, q8>
      to !mxq.tensor<0x0x1x15, q8>
  %v3_n = tensor.extract %2[] : tensor<i32>
  %v3_odd = arith.trunci %v3_n : i32 to i1
  %3 = scf.if %v3_odd
      -> !mxq.tensor<0x0x1x15, q8> { scf.yield %1
      : !mxq.tensor<0x0x1x15, q8> }
      else { scf.yield %1
      : !mxq.tensor<0x0x1x15, q8> }
  %5 = mxq.scaled_matmul %3, %4
      : !mxq.tensor<0x0x1x15, q8>, !mxq.tensor<0x0x1x15, mxfp6_e2m3>
      -> tensor<0x0x1x1xf32>
  return %5 : tensor<0x0x1x1xf32>
}
