// DEFINE: %{run} = mxq-run %s --check --input=random
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=gfx1250 --simulate

// A slice of an assembled tensor with a tensor scale.
func.func @main(%0: tensor<1x9xi8>,
    %1: tensor<1x1xi8>,
    %2: tensor<f32>,
    %5: tensor<17x17xi8>,
    %6: tensor<17x1xf32>)
    -> (tensor<1x17xbf16>) {
  %3 = mxq.assemble %0, %1, %2
      : tensor<1x9xi8>, tensor<1x1xi8>, tensor<f32>
      to !mxq.tensor<1x17, fp4se5>
  %4 = mxq.extract_slice %3[0, 0] [1, 17] : !mxq.tensor<1x17, fp4se5> to !mxq.tensor<1x17, fp4se5>
  %7 = mxq.assemble %5, %6 : tensor<17x17xi8>, tensor<17x1xf32> to !mxq.tensor<17x17, q8>
  %8 = mxq.relayout %7
      : !mxq.tensor<17x17, q8>
      to !mxq.tensor<17x17, q8, layout = #mxq.padded_128x4>
  %9 = mxq.scaled_matmul %4, %8
      {schedule = #mxq.gpu_schedule<panels = 8, row_warps = 2, warp_rows = 48, stages = 4,
                                    stream_rows = 0, split_k = 1>}
      : !mxq.tensor<1x17, fp4se5>, !mxq.tensor<17x17, q8, layout = #mxq.padded_128x4>
      -> tensor<1x17xbf16>
  return %9 : tensor<1x17xbf16>
}
