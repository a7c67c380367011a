// DEFINE: %{lower} = mxq-opt --mxq-lower="target=znver5 require-native=true"
// RUN: %{lower} %s -o /dev/null
// RUN: not mxq-compile %s --emit=llvm --require-native --portable 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PORTABLE
// PORTABLE: error: the portable lowering decodes every matmul, and require-native forbids that

// RUN: mxq-opt %s --mxq-plan=target=x86-64 | %{lower} -o /dev/null

// RUN: mxq-opt %s --mxq-decompose | not mxq-opt --mxq-lower="target=sm_80 require-native=true" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DECOMPOSED
// DECOMPOSED: error: no instruction of target 'sm_80' multiplies these operands

// RUN: mxq-opt %s --mxq-lower=target=sm_80 \
// RUN:   | not mxq-compile - --target=sm_80 --emit=llvm --require-native 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LOWERED
// LOWERED: error: require-native cannot be checked

!x = !mxq.tensor<2x64, q8>
!w = !mxq.tensor<8x64, mxfp4>

func.func @f(%x: !x, %w: !w) -> tensor<2x8xf32> {
  %y = mxq.scaled_matmul %x, %w : !x, !w -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
