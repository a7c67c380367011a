// RUN: mxq-opt %s --canonicalize | FileCheck %s

!rows = !mxq.tensor<8x?, mxfp4>
!by4 = !mxq.tensor<8x?, mxfp4, layout = #mxq.panels<4>>
!by8 = !mxq.tensor<8x?, mxfp4, layout = #mxq.panels<8>>
!bytes = tensor<8x?xi8>
!square = tensor<4x4xf32>

// CHECK-LABEL: @relayouts_merge
//  CHECK-SAME: (%[[W:.*]]: !mxq
//  CHECK-NEXT: %[[ONCE:.*]] = mxq.relayout %[[W]]
//  CHECK-NEXT: %[[X:.*]] = mxq.dequantize %[[W]]
//  CHECK-NEXT: return %[[ONCE]], %[[W]], %[[X]]
func.func @relayouts_merge(%w: !rows) -> (!by8, !rows, tensor<8x?xf32>) {
  %0 = mxq.relayout %w : !rows to !by4
  %1 = mxq.relayout %0 : !by4 to !by8
  %2 = mxq.relayout %1 : !by8 to !rows
  %3 = mxq.dequantize %0 : !by4 to tensor<8x?xf32>
  return %1, %2, %3 : !by8, !rows, tensor<8x?xf32>
}

// CHECK-LABEL: @assembled
//  CHECK-SAME: (%[[CODES:[^:]*]]: {{.*}}, %[[SCALES:[^:]*]]: {{.*}}, %[[K:.*]]: index)
//  CHECK-NEXT: %[[EIGHT:.*]] = arith.constant 8
//  CHECK-NEXT: return %[[CODES]], %[[SCALES]], %[[EIGHT]], %[[K]]
func.func @assembled(%codes: !bytes, %scales: !bytes, %k: index) -> (!bytes, !bytes, index, index) {
  %w = mxq.assemble %codes, %scales sizes(%k) : !bytes, !bytes to !rows
  %0:2 = mxq.disassemble %w : !rows to !bytes, !bytes
  %1 = mxq.dim %w, 0 : !rows
  %2 = mxq.dim %w, 1 : !rows
  return %0#0, %0#1, %1, %2 : !bytes, !bytes, index, index
}

// With another size, the same bytes are another tensor.
// CHECK-LABEL: @reassembled
//  CHECK-SAME: (%[[W:[^:]*]]: !mxq
//       CHECK: %[[OTHER:.*]] = mxq.assemble
//  CHECK-NEXT: return %[[W]], %[[OTHER]]
func.func @reassembled(%w: !rows, %other: index) -> (!rows, !rows) {
  %parts:2 = mxq.disassemble %w : !rows to !bytes, !bytes
  %k = mxq.dim %w, 1 : !rows
  %0 = mxq.assemble %parts#0, %parts#1 sizes(%k) : !bytes, !bytes to !rows
  %1 = mxq.assemble %parts#0, %parts#1 sizes(%other) : !bytes, !bytes to !rows
  return %0, %1 : !rows, !rows
}

// CHECK-LABEL: @size_of_quantize
//   CHECK-NOT: mxq.
//       CHECK: tensor.dim
func.func @size_of_quantize(%x: tensor<8x?xf32>) -> index {
  %a = mxq.quantize %x : tensor<8x?xf32> to !rows
  %k = mxq.dim %a, 1 : !rows
  return %k : index
}

// CHECK-LABEL: @whole_slice_and_zero_acc
//  CHECK-SAME: (%[[W:.*]]: !mxq
//  CHECK-NEXT: mxq.scaled_matmul %[[W]], %[[W]] :
func.func @whole_slice_and_zero_acc(%w: !mxq.tensor<2x32, q8>) -> tensor<2x2xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x2xf32>
  %all = mxq.extract_slice %w[0, 0] [2, 32] : !mxq.tensor<2x32, q8> to !mxq.tensor<2x32, q8>
  %y = mxq.scaled_matmul %all, %w acc(%zero : tensor<2x2xf32>)
      : !mxq.tensor<2x32, q8>, !mxq.tensor<2x32, q8> -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// Quantizing again can change scales, and so must stay.
// CHECK-LABEL: @round_trip_stays
//  CHECK-NEXT: mxq.dequantize
//  CHECK-NEXT: mxq.quantize
func.func @round_trip_stays(%w: !rows) -> !rows {
  %x = mxq.dequantize %w : !rows to tensor<8x?xf32>
  %0 = mxq.quantize %x : tensor<8x?xf32> to !rows
  return %0 : !rows
}

// A column is no bias, even where the sizes would allow it.
// CHECK-LABEL: @bias
//       CHECK: mxq.contract {{.*}} acc(%{{.*}} : tensor<4xf32>)
//       CHECK: mxq.contract {{.*}} acc(%{{.*}} : tensor<4x4xf32>)
func.func @bias(%x: !square, %v: tensor<4xf32>, %k: index) -> (!square, !square) {
  %rows = linalg.broadcast ins(%v : tensor<4xf32>) outs(%x : !square) dimensions = [0]
  %columns = linalg.broadcast ins(%v : tensor<4xf32>) outs(%x : !square) dimensions = [1]
  %0 = mxq.contract lhs(%x : !square) rhs(%x : !square) depth(%k) acc(%rows : !square)
      outs(%x : !square) -> !square
  %1 = mxq.contract lhs(%x : !square) rhs(%x : !square) depth(%k) acc(%columns : !square)
      outs(%x : !square) -> !square
  return %0, %1 : !square, !square
}
