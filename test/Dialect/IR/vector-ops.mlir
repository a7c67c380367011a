// RUN: mxq-opt %s --emit-bytecode | mxq-opt | mxq-opt --canonicalize | FileCheck %s

// CHECK-LABEL: @decode_round_trips(
// CHECK: mxq.vector_decode "e2m1" %arg0 {prescale = 2.000000e+00 : f32} : vector<4xi32> to
func.func @decode_round_trips(%codes: vector<4xi32>) -> vector<4xf32> {
  %0 = mxq.vector_decode "e2m1" %codes {prescale = 2.0 : f32} : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// CHECK-LABEL: @encode_round_trips(
// CHECK: mxq.vector_encode "int8" %arg0 : vector<8xf32> to vector<8xi32>
func.func @encode_round_trips(%values: vector<8xf32>) -> vector<8xi32> {
  %0 = mxq.vector_encode "int8" %values : vector<8xf32> to vector<8xi32>
  return %0 : vector<8xi32>
}

// CHECK-LABEL: @unpack_round_trips(
// CHECK: mxq.vector_unpack %arg0 bits 6 : vector<4xi32>
func.func @unpack_round_trips(%words: vector<4xi32>) -> vector<4xi32> {
  %0 = mxq.vector_unpack %words bits 6 : vector<4xi32>
  return %0 : vector<4xi32>
}

// CHECK-LABEL: @lookup_round_trips(
// CHECK: mxq.vector_lookup %arg0, dense<[10, 20]> : vector<2xi8> : vector<4xi8> to vector<4xi8>
func.func @lookup_round_trips(%indices: vector<4xi8>) -> vector<4xi8> {
  %0 = mxq.vector_lookup %indices, dense<[10, 20]> : vector<2xi8>
      : vector<4xi8> to vector<4xi8>
  return %0 : vector<4xi8>
}

// CHECK-LABEL: @dot_round_trips(
// CHECK: mxq.vector_dot smmla %arg0, %arg1, %arg2 : vector<16xi8> into vector<4xi32>
func.func @dot_round_trips(
    %a: vector<16xi8>, %b: vector<16xi8>, %acc: vector<4xi32>) -> vector<4xi32> {
  %0 = mxq.vector_dot smmla %a, %b, %acc : vector<16xi8> into vector<4xi32>
  return %0 : vector<4xi32>
}

// CHECK-LABEL: @unused_ops_are_erased(
// CHECK-NEXT: return
func.func @unused_ops_are_erased(%values: vector<4xf32>) {
  %codes = mxq.vector_encode "e2m1" %values : vector<4xf32> to vector<4xi32>
  %words = mxq.vector_unpack %codes bits 4 : vector<4xi32>
  %indices = vector.bitcast %words : vector<4xi32> to vector<16xi8>
  %bytes = mxq.vector_lookup %indices, dense<[1, 2]> : vector<2xi8> : vector<16xi8> to vector<16xi8>
  %sums = mxq.vector_dot sdot %bytes, %bytes, %codes : vector<16xi8> into vector<4xi32>
  %0 = mxq.vector_decode "e2m1" %sums : vector<4xi32> to vector<4xf32>
  return
}
