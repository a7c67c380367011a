// RUN: mxq-opt %s --mxq-expand-math | FileCheck %s

// CHECK-LABEL: func.func @bf16_is_computed_in_f32
// CHECK: arith.bitcast {{.*}} to vector<8xf32>
// CHECK-NOT: math.exp
// CHECK: return {{.*}} : vector<8xbf16>
func.func @bf16_is_computed_in_f32(%x: vector<8xbf16>) -> vector<8xbf16> {
  %y = math.exp %x : vector<8xbf16>
  return %y : vector<8xbf16>
}

// CHECK-LABEL: func.func @power_is_computed_in_f64
// CHECK: arith.extf {{.*}} to f64
// CHECK-NOT: math.powf
// CHECK: return
func.func @power_is_computed_in_f64(%x: f32, %y: f32) -> f32 {
  %z = math.powf %x, %y : f32
  return %z : f32
}

// CHECK-LABEL: func.func @f64_is_left_to_libm
// CHECK-NEXT: math.sin
func.func @f64_is_left_to_libm(%x: f64) -> f64 {
  %y = math.sin %x : f64
  return %y : f64
}

// The conversion to LLVM would compute exp(x) - 1.
// CHECK-LABEL: func.func @f64_expm1_calls_libm
// CHECK-NEXT: call @expm1(%arg0)
func.func @f64_expm1_calls_libm(%x: f64) -> f64 {
  %y = math.expm1 %x : f64
  return %y : f64
}

// CHECK-LABEL: func.func @integer_power_is_a_loop
// CHECK: scf.while
// CHECK: arith.muli
// CHECK-NOT: math.ipowi
func.func @integer_power_is_a_loop(%base: i32, %exponent: i32) -> i32 {
  %power = math.ipowi %base, %exponent : i32
  return %power : i32
}
