// The typed ops of arm_neon and x86vector reach LLVM IR through the whole pipeline.
// RUN: mxq-opt %s --mxq-lower=target=znver5 | mlir-translate --mlir-to-llvmir \
// RUN:   | FileCheck %s --check-prefix=X86
// RUN: mxq-compile %s --target=neoverse-v1 --emit=llvm -o - | FileCheck %s --check-prefix=ARM
// X86-DAG: call <16 x i32> @llvm.x86.avx512.vpdpbusd.512
// X86-DAG: call <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512
// ARM-DAG: call <4 x i32> @llvm.aarch64.neon.sdot
// ARM-DAG: call <4 x i32> @llvm.aarch64.neon.smmla

!q8 = !mxq.tensor<?x32, q8>
!w = !mxq.tensor<8x32, mxfp4>
!y = tensor<?x8xf32>
#schedule = #mxq.cpu_schedule<tile_rows = 2, chunk_rows = 8, prefetch = 0>

func.func @matmuls(%a: !q8, %x: tensor<?x32xbf16>, %w: !w) -> (!y, !y) {
  %0 = mxq.scaled_matmul %a, %w {schedule = #schedule} : !q8, !w -> !y
  %1 = mxq.scaled_matmul %x, %w {schedule = #schedule} : tensor<?x32xbf16>, !w -> !y
  return %0, %1 : !y, !y
}
