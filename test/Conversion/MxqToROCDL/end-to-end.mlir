// RUN: mxq-opt %s --mxq-decompose --mxq-bufferize \
// RUN:   --convert-mxq-to-rocdl | FileCheck %s --check-prefix=MFMA
// RUN: mxq-opt %s --mxq-lower="target=gfx1250 require-native=true" | FileCheck %s --check-prefix=WMMA
// RUN: not mxq-opt %s --mxq-lower="target=gfx942 require-native=true" 2>&1 | FileCheck %s --check-prefix=DECODED
// RUN: not mxq-opt %s --convert-mxq-to-rocdl=target=sm_80 2>&1 | FileCheck %s --check-prefix=VENDOR
// RUN: not mxq-compile %s --target=sm_80 --emit=hsaco 2>&1 | FileCheck %s --check-prefix=OBJECT

// MFMA: rocdl.raw.ptr.buffer.load.lds
// MFMA: rocdl.mfma.scale.f32.16x16x128.f8f6f4
// WMMA: llvm.func amdgpu_kernelcc @matmul_tiled
// WMMA: rocdl.wmma.scale.f32.16x16x128.f8f6f4
// DECODED: error: no instruction of target 'gfx942' multiplies these operands
// VENDOR: error: sm_80 is not one of AMD's GPUs
// OBJECT: error: a code object needs one of AMD's GPUs, not 'sm_80'
!t = !mxq.tensor<256x1024, mxfp4>
!w = !mxq.tensor<256x1024, mxfp4, layout = #mxq.panels<64>>
func.func @matmul(%x: !t, %w: !w) -> tensor<256x256xf32> {
  %y = mxq.scaled_matmul %x, %w : !t, !w -> tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}
