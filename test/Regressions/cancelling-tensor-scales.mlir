// DEFINE: %{run} = mxq-run %s --check --input=%S/Inputs/cancelling-tensor-scales-0.npy \
// DEFINE:   --input=%S/Inputs/cancelling-tensor-scales-1.npy \
// DEFINE:   --input=%S/Inputs/cancelling-tensor-scales-2.npy
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=sm_120a --simulate

// The tolerance of `--check` follows the format's tensor scale.
func.func @main(%0: tensor<17x1xf16>,
    %2: tensor<7x1xf32>,
    %3: tensor<17x7xbf16>)
    -> (!mxq.tensor<17x7, nvfp4_b32>) {
  %1 = mxq.quantize %0 rule = cover : tensor<17x1xf16> to !mxq.tensor<17x1, fp4se6, scale_dims = 1>
  %4 = mxq.scaled_matmul %1, %2 acc(%3 : tensor<17x7xbf16>)
      {schedule = #mxq.cpu_schedule<tile_rows = 1, chunk_rows = 8, prefetch = 0>}
      : !mxq.tensor<17x1, fp4se6, scale_dims = 1>, tensor<7x1xf32>
      -> tensor<17x7xf32>
  %5 = mxq.quantize %4 rule = nearest : tensor<17x7xf32> to !mxq.tensor<17x7, nvfp4_b32>
  return %5 : !mxq.tensor<17x7, nvfp4_b32>
}
