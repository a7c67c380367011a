// RUN: mxq-opt %s --mxq-plan="target=znver5 remarks=true" 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t
// RUN: mxq-opt %s --mxq-plan=target=haswell | FileCheck %s --check-prefix=AVX2
// RUN: not mxq-opt %s --mxq-lower="target=znver5 require-native=true" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NATIVE --implicit-check-not=error:
// RUN: not mxq-opt %s --mxq-lower=target=pentium9 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: unknown target 'pentium9'

!w = !mxq.tensor<8x64, mxfp4>

func.func @f(%a: !mxq.tensor<2x64, q8>, %x: tensor<2x64xf32>, %w: !w)
    -> (tensor<2x8xf32>, tensor<2x8xf32>) {
  // CHECK: %[[PACKED:.*]] = mxq.relayout {{.*}} layout = #mxq.panels<32>>
  // CHECK: mxq.scaled_matmul %{{.*}}, %[[PACKED]] {schedule = #mxq.cpu_schedule<
  // AVX2: mxq.relayout {{.*}} layout = #mxq.panels<16>>
  // REMARK: :[[@LINE+1]]:8: remark: native: integer dot products of the codes
  %0 = mxq.scaled_matmul %a, %w : !mxq.tensor<2x64, q8>, !w -> tensor<2x8xf32>

  // CHECK: tile_rows = 3, chunk_rows = 9, prefetch = 0
  // NATIVE: plan-cpu.mlir:[[@LINE+2]]:8: error: no instruction of target 'znver5' multiplies
  // REMARK: :[[@LINE+1]]:8: remark: decoded to f32 in registers
  %1 = mxq.scaled_matmul %x, %w
      {schedule = #mxq.cpu_schedule<tile_rows = 3, chunk_rows = 9, prefetch = 0>}
      : tensor<2x64xf32>, !w -> tensor<2x8xf32>
  return %0, %1 : tensor<2x8xf32>, tensor<2x8xf32>
}
