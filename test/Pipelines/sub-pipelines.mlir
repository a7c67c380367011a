// Planning packs the weights, and keeps the ops on !mxq.tensor.
// RUN: mxq-opt %s --mxq-import --mxq-planning-pipeline=target=haswell --mlir-print-debuginfo \
// RUN:   -o %t.planned
// RUN: FileCheck %s --check-prefix=PLANNED < %t.planned
// PLANNED-LABEL: func.func @linear_prepare_1
// PLANNED: mxq.relayout
// PLANNED-LABEL: func.func @linear(
// PLANNED-SAME: layout = #mxq.panels<16>
// PLANNED: mxq.scaled_matmul {{.*}} #mxq.cpu_schedule

// RUN: mxq-opt %s --mxq-planning-pipeline="target=haswell emit-prepare=false" \
// RUN:   | FileCheck %s --check-prefix=NO-PREPARE --implicit-check-not=func.func
// NO-PREPARE-LABEL: func.func @linear(
// NO-PREPARE-SAME: layout = #mxq.panels<16>

// The sub-pipelines in order are --mxq-lower.
// RUN: mxq-opt %t.planned --mxq-lowering-pipeline=target=haswell -o %t.lowered
// RUN: mxq-opt %s --mxq-lower=target=haswell | diff - %t.lowered
// RUN: FileCheck %s --check-prefix=LOWERED < %t.lowered
// LOWERED-LABEL: llvm.func @linear(
// LOWERED: llvm.call @mxq_parallel_for

func.func @linear(%x: tensor<1x32xf32>, %w: !mxq.tensor<16x32, mxfp4>) -> tensor<1x16xf32> {
  %y = mxq.scaled_matmul %x, %w : tensor<1x32xf32>, !mxq.tensor<16x32, mxfp4> -> tensor<1x16xf32>
  return %y : tensor<1x16xf32>
}
