// DEFINE: %{run} = mxq-run %s --check --input=random
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=gfx1250 --simulate

// LLVM cannot select a masked load of bf16.
func.func @main(%0: tensor<1x16x17xbf16>) -> (!mxq.tensor<1x16x17, mxfp4>) {
  %1 = arith.extf %0 : tensor<1x16x17xbf16> to tensor<1x16x17xf32>
  %2 = mxq.quantize %1 rule = ceil : tensor<1x16x17xf32> to !mxq.tensor<1x16x17, mxfp4>
  return %2 : !mxq.tensor<1x16x17, mxfp4>
}
