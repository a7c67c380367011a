// DEFINE: %{run} = mxq-run %s --check --input=random
// RUN: %{run}
// RUN: %{run} --portable

// An empty slice of a quantized result.
func.func @main(%0: tensor<1x4x257xf32>,
    %1: tensor<1x4x257xf32>,
    %3: tensor<1x9x161xi8>,
    %4: tensor<1x9x17xi8>)
    -> (tensor<1x4x9xf32>, !mxq.tensor<0x4x0, mxfp6_e3m2>) {
  %2 = arith.subf %0, %1 : tensor<1x4x257xf32>
  %5 = mxq.assemble %3, %4
      : tensor<1x9x161xi8>, tensor<1x9x17xi8>
      to !mxq.tensor<1x9x257, <e4m0, e8m0, 16>>
  %6 = mxq.scaled_matmul %2, %5
      {schedule = #mxq.gpu_schedule<panels = 3, row_warps = 1, warp_rows = 8, stages = 2,
                                    stream_rows = 16, split_k = 2>}
      : tensor<1x4x257xf32>, !mxq.tensor<1x9x257, <e4m0, e8m0, 16>>
      -> tensor<1x4x9xf32>
  %7 = mxq.quantize %6 rule = floor : tensor<1x4x9xf32> to !mxq.tensor<1x4x9, mxfp6_e3m2>
  %8 = mxq.extract_slice %7[1, 0, 0] [0, 4, 0]
      : !mxq.tensor<1x4x9, mxfp6_e3m2>
      to !mxq.tensor<0x4x0, mxfp6_e3m2>
  return %6, %8 : tensor<1x4x9xf32>, !mxq.tensor<0x4x0, mxfp6_e3m2>
}
