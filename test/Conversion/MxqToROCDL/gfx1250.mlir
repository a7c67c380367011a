// RUN: mxq-opt %s --convert-mxq-to-rocdl=target=gfx1250 | FileCheck %s

// CHECK-LABEL: @bf16
// CHECK: rocdl.wmma.f32.16x16x32.bf16
func.func @bf16(%a: vector<8xi32>, %b: vector<8xi32>, %c: vector<8xf32>) {
  %d = mxq.mma <instruction = wmma_k32> %a, %b, %c
      : vector<8xi32>, vector<8xi32>, vector<8xf32>
  return
}

// CHECK-LABEL: @scales_stay_in_vector_registers
// CHECK: %[[A:.*]] = llvm.inline_asm {{.*}}"=v,0" %arg3
// CHECK: %[[B:.*]] = llvm.inline_asm {{.*}}"=v,0" %arg3
// CHECK: rocdl.wmma.scale.f32.16x16x128.f8f6f4 {{.*}}%[[A]], %[[B]]
func.func @scales_stay_in_vector_registers(%a: vector<8xi32>, %b: vector<16xi32>, %c: vector<8xf32>, %s: i32) {
  %d = mxq.mma <instruction = wmma_scale, a = <mxfp4>, b = <mxfp8_e4m3>> %a, %b, %c scales(%s, %s : i32, i32)
      : vector<8xi32>, vector<16xi32>, vector<8xf32>
  return
}

// CHECK-LABEL: @nvfp4_has_eight_scales
// CHECK: rocdl.wmma.scale16.f32.16x16x128.f8f6f4 {{.*}}fmtScaleA = 2
func.func @nvfp4_has_eight_scales(%a: vector<8xi32>, %b: vector<8xi32>, %c: vector<8xf32>, %s: i64) {
  %d = mxq.mma <instruction = wmma_scale, a = <nvfp4>, b = <nvfp4>> %a, %b, %c scales(%s, %s : i64, i64)
      : vector<8xi32>, vector<8xi32>, vector<8xf32>
  return
}
