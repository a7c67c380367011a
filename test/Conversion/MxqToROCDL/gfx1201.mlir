// RUN: mxq-opt %s --convert-mxq-to-rocdl=target=gfx1201 | FileCheck %s

// CHECK-LABEL: @bf16_is_passed_as_integers
// CHECK: rocdl.wmma.f32.16x16x16.bf16 {{.*}}(vector<8xi16>, vector<8xi16>
func.func @bf16_is_passed_as_integers(%a: vector<4xi32>, %b: vector<4xi32>, %c: vector<8xf32>) {
  %d = mxq.mma <instruction = wmma_k16> %a, %b, %c
      : vector<4xi32>, vector<4xi32>, vector<8xf32>
  return
}
