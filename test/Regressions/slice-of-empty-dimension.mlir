// DEFINE: %{run} = mxq-run %s --check --input=random
// RUN: %{run}
// RUN: %{run} --portable
// RUN: %{run} --target=x86-64

// Slices of a dimension of size 0.
func.func @main(%0: tensor<3x3x0x129xf16>, %2: tensor<3x129xbf16>) -> (!mxq.tensor<1x3x0x3, q8>) {
  %1 = arith.extf %0 : tensor<3x3x0x129xf16> to tensor<3x3x0x129xf32>
  %3 = mxq.scaled_matmul %1, %2 : tensor<3x3x0x129xf32>, tensor<3x129xbf16> -> tensor<3x3x0x3xf32>
  %4 = mxq.quantize %3 rule = nearest : tensor<3x3x0x3xf32> to !mxq.tensor<3x3x0x3, q8>
  %5 = mxq.extract_slice %4[0, 0, 0, 0] [2, 3, 0, 3]
      : !mxq.tensor<3x3x0x3, q8>
      to !mxq.tensor<2x3x0x3, q8>
  %6 = mxq.extract_slice %5[0, 0, 0, 0] [1, 3, 0, 3]
      : !mxq.tensor<2x3x0x3, q8>
      to !mxq.tensor<1x3x0x3, q8>
  return %6 : !mxq.tensor<1x3x0x3, q8>
}
