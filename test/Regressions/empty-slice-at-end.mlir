// DEFINE: %{run} = mxq-run %s --check --input=random --dynamic-size=5
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=gfx1201 --simulate

// An empty slice that starts at the end of its dimension.
func.func @main(%0: tensor<1x64xf32>,
    %4: tensor<?xi64>,
    %6: !mxq.tensor<?x5x64, mxfp4>,
    %9: tensor<?x5xf32>)
    -> (!mxq.tensor<1x0, <e3m3, f32, 64>>, tensor<?x5xf32>) {
  %1 = mxq.quantize %0 rule = nearest : tensor<1x64xf32> to !mxq.tensor<1x64, <e3m3, f32, 64>>
  %2 = mxq.extract_slice %1[0, 64] [1, 0]
      : !mxq.tensor<1x64, <e3m3, f32, 64>>
      to !mxq.tensor<1x0, <e3m3, f32, 64>>
  %3 = mxq.quantize %0 rule = nearest : tensor<1x64xf32> to !mxq.tensor<1x64, <e4m2, f32, 128>>
  %5 = mxq.gather %3, %4 : !mxq.tensor<1x64, <e4m2, f32, 128>>, tensor<?xi64> -> tensor<?x64xf32>
  %7 = mxq.relayout %6
      : !mxq.tensor<?x5x64, mxfp4>
      to !mxq.tensor<?x5x64, mxfp4, layout = #mxq.panels<4>>
  %8 = arith.constant dense<[0, 1, 1, 4, 5, 5]> : tensor<6xi32>
  %10 = mxq.grouped_matmul %5, %7, %8 acc(%9 : tensor<?x5xf32>)
      {schedule = #mxq.gpu_schedule<panels = 4, row_warps = 1, warp_rows = 16, stages = 2,
                                    stream_rows = 8, split_k = 8>}
      : tensor<?x64xf32>, !mxq.tensor<?x5x64, mxfp4, layout = #mxq.panels<4>>, tensor<6xi32>
      -> tensor<?x5xf32>
  return %2, %10 : !mxq.tensor<1x0, <e3m3, f32, 64>>, tensor<?x5xf32>
}
