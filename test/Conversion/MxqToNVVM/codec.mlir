// RUN: mxq-opt %s --convert-mxq-to-nvvm=target=sm_120a | FileCheck %s
// RUN: mxq-opt %s --convert-mxq-to-nvvm=target=sm_80 | FileCheck %s --check-prefix=AMPERE
// AMPERE-NOT: nvvm.convert

// CHECK-LABEL: @fp4_is_converted_in_pairs
// CHECK-COUNT-4: nvvm.convert.f32x2.to.f4x2
func.func @fp4_is_converted_in_pairs(%values: vector<8xf32>, %code: i32) -> vector<1xi32> {
  %words = mxq.encode_packed <mxfp4> %values, %code : vector<8xf32> -> vector<1xi32>
  return %words : vector<1xi32>
}

// CHECK-LABEL: @fp6_is_converted_in_pairs
// CHECK-COUNT-4: nvvm.convert.f32x2.to.f6x2 {{.*}}f6E3M2FN
func.func @fp6_is_converted_in_pairs(%values: vector<8xf32>, %code: i32) -> vector<2xi32> {
  %words = mxq.encode_packed <mxfp6_e3m2> %values, %code : vector<8xf32> -> vector<2xi32>
  return %words : vector<2xi32>
}

// CHECK-LABEL: @fp8_saturates
// CHECK-COUNT-4: nvvm.convert.f32x2.to.f8x2 {{.*}}satfinite
func.func @fp8_saturates(%values: vector<8xf32>, %code: i32) -> vector<2xi32> {
  %words = mxq.encode_packed <mxfp8_e4m3> %values, %code : vector<8xf32> -> vector<2xi32>
  return %words : vector<2xi32>
}

// CHECK-LABEL: @integers_are_encoded_by_arithmetic
// CHECK-NOT: nvvm.convert
// CHECK: vector.from_elements
func.func @integers_are_encoded_by_arithmetic(%values: vector<8xf32>, %code: i32) -> vector<2xi32> {
  %words = mxq.encode_packed <mxint8> %values, %code : vector<8xf32> -> vector<2xi32>
  return %words : vector<2xi32>
}

// CHECK-LABEL: @each_pair_takes_two_multiplies
// CHECK-COUNT-8: llvm.nvvm.fma.rn.bf16x2
// CHECK-NOT: fma
// CHECK: return
func.func @each_pair_takes_two_multiplies(%words: vector<1xi32>, %scale: f32) -> vector<8xbf16> {
  %values = mxq.decode_packed <mxfp4> %words scale %scale interleaved : vector<1xi32> -> vector<8xbf16>
  return %values : vector<8xbf16>
}
