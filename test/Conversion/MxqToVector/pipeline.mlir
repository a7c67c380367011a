// The pass generates the kernels of decomposed ops, and then lowers their vector ops.
// RUN: mxq-opt %examples/linear.mlir --mxq-decompose --mxq-bufferize -o %t.buffers
// RUN: mxq-opt %t.buffers --convert-mxq-to-vector=target=znver5 -o %t
// RUN: FileCheck %s --implicit-check-not=mxq.vector_ < %t
// CHECK-LABEL: @linear(
// CHECK: scf.parallel
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"
// CHECK: {mxq.tasks}

// It also accepts generated kernels, after canonicalization.
// RUN: mxq-opt %t.buffers --mxq-generate-cpu-kernels=target=znver5 --canonicalize \
// RUN:   --convert-mxq-to-vector=target=znver5 | FileCheck %s --implicit-check-not=mxq.vector_

// RUN: mxq-opt %t --convert-mxq-to-runtime \
// RUN:   | FileCheck %s --check-prefix=RUNTIME --implicit-check-not=scf.parallel
// RUNTIME: call @mxq_parallel_for
// RUNTIME: func.func private @linear.task

// RUN: not mxq-opt %examples/linear.mlir --convert-mxq-to-vector 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TENSORS
// TENSORS: error: 'mxq.quantize' op needs contiguous buffers
