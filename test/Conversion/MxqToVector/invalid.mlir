// RUN: mxq-opt %s --convert-mxq-to-vector=target=haswell --split-input-file --verify-diagnostics

func.func @instruction_of_a_later_cpu(
    %a: vector<32xi8>, %b: vector<32xi8>, %acc: vector<8xi32>) -> vector<8xi32> {
  // expected-error @below {{requires vpdpbusd on 256 bits, which target 'haswell' lacks}}
  %0 = mxq.vector_dot vpdpbusd %a, %b, %acc : vector<32xi8> into vector<8xi32>
  return %0 : vector<8xi32>
}

// -----

func.func @instruction_of_another_architecture(
    %a: vector<16xi8>, %b: vector<16xi8>, %acc: vector<4xi32>) -> vector<4xi32> {
  // expected-error @below {{requires sdot on 128 bits, which target 'haswell' lacks}}
  %0 = mxq.vector_dot sdot %a, %b, %acc : vector<16xi8> into vector<4xi32>
  return %0 : vector<4xi32>
}

// -----

func.func @vector_wider_than_a_register(
    %a: vector<32xi16>, %b: vector<32xi16>, %acc: vector<16xi32>) -> vector<16xi32> {
  // expected-error @below {{requires pmaddwd on 512 bits, which target 'haswell' lacks}}
  %0 = mxq.vector_dot pmaddwd %a, %b, %acc : vector<32xi16> into vector<16xi32>
  return %0 : vector<16xi32>
}
