// RUN: mxq-opt %s --split-input-file --verify-diagnostics

func.func @unknown_encoding(%codes: vector<4xi32>) -> vector<4xf32> {
  // expected-error @below {{encoding is 'e9m9', expected the name of an element or a scale}}
  %0 = mxq.vector_decode "e9m9" %codes : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// -----

func.func @prescale_is_not_a_power_of_two(%codes: vector<4xi32>) -> vector<4xf32> {
  // expected-error @below {{expected a positive power of two}}
  %0 = mxq.vector_decode "e2m1" %codes {prescale = 3.0 : f32} : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// -----

func.func @prescale_is_negative(%codes: vector<4xi32>) -> vector<4xf32> {
  // expected-error @below {{expected a positive power of two}}
  %0 = mxq.vector_decode "e2m1" %codes {prescale = -2.0 : f32} : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// -----

func.func @encode_to_a_scale(%values: vector<8xf32>) -> vector<8xi32> {
  // expected-error @below {{'e8m0' is not an element}}
  %0 = mxq.vector_encode "e8m0" %values : vector<8xf32> to vector<8xi32>
  return %0 : vector<8xi32>
}

// -----

func.func @code_wider_than_a_byte(%words: vector<4xi32>) -> vector<4xi32> {
  // expected-error @below {{bits is 9, expected 1 to 8}}
  %0 = mxq.vector_unpack %words bits 9 : vector<4xi32>
  return %0 : vector<4xi32>
}

// -----

func.func @table_size(%indices: vector<4xi8>) -> vector<4xi8> {
  // expected-error @below {{table has 3 entries, expected a power of two from 2 to 128}}
  %0 = mxq.vector_lookup %indices, dense<[10, 20, 30]> : vector<3xi8>
      : vector<4xi8> to vector<4xi8>
  return %0 : vector<4xi8>
}

// -----

func.func @table_rank(%indices: vector<4xi8>) -> vector<4xi8> {
  // expected-error @below {{table must be a dense attribute of rank 1}}
  %0 = mxq.vector_lookup %indices, dense<7> : vector<4x4xi8>
      : vector<4xi8> to vector<4xi8>
  return %0 : vector<4xi8>
}

// -----

func.func @table_element_type(%indices: vector<4xi8>) -> vector<4xi8> {
  // expected-error @below {{table has elements of type 'i16', expected 'i8'}}
  %0 = mxq.vector_lookup %indices, dense<7> : vector<16xi16>
      : vector<4xi8> to vector<4xi8>
  return %0 : vector<4xi8>
}

// -----

func.func @index_width(%indices: vector<4xi8>) -> vector<4xf32> {
  // expected-error @below {{indices have 8 bits, expected 32}}
  %0 = mxq.vector_lookup %indices, dense<[10.0, 20.0]> : vector<2xf32>
      : vector<4xi8> to vector<4xf32>
  return %0 : vector<4xf32>
}

// -----

func.func @dot_element_types(
    %a: vector<16xi8>, %b: vector<16xi8>, %acc: vector<8xi16>) -> vector<8xi16> {
  // expected-error @below {{sdot accumulates 'i8' into 'i32', got 'i8' into 'i16'}}
  %0 = mxq.vector_dot sdot %a, %b, %acc : vector<16xi8> into vector<8xi16>
  return %0 : vector<8xi16>
}

// -----

func.func @dot_operand_widths_differ(
    %a: vector<32xi8>, %b: vector<32xi8>, %acc: vector<16xi32>) -> vector<16xi32> {
  // expected-error @below {{lhs has 256 bits, but acc has 512}}
  %0 = mxq.vector_dot vpdpbusd %a, %b, %acc : vector<32xi8> into vector<16xi32>
  return %0 : vector<16xi32>
}

// -----

func.func @dot_register_width(
    %a: vector<16xi8>, %b: vector<16xi8>, %acc: vector<4xi32>) -> vector<4xi32> {
  // expected-error @below {{operands of vpdpbusd have 128 bits, expected 256 or 512}}
  %0 = mxq.vector_dot vpdpbusd %a, %b, %acc : vector<16xi8> into vector<4xi32>
  return %0 : vector<4xi32>
}
