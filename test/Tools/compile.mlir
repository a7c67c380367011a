// RUN: mxq-compile %examples/linear.mlir --target=znver5 --emit=asm -o - \
// RUN:   | FileCheck %s --check-prefix=VNNI
// VNNI: linear_prepare_1:
// VNNI: vpermb {{.*}}%zmm
// VNNI: vpdpbusd {{.*}}%zmm

// RUN: mxq-compile %examples/linear.mlir --target=haswell --emit=asm \
// RUN:   | FileCheck %s --check-prefix=AVX2 --implicit-check-not=zmm
// AVX2: vfmadd{{.*}}%ymm

// RUN: mxq-compile %examples/linear.mlir --target=neoverse-v2 --emit=asm \
// RUN:   | FileCheck %s --check-prefix=ARM
// ARM: fmla {{.*}}.4s

// RUN: mxq-compile %examples/linear.mlir --emit=llvm -o %t.ll
// RUN: llvm-as %t.ll -o /dev/null && FileCheck %s --check-prefix=IR < %t.ll
// IR: define {{.*}} @linear(

// A failure names its place, and leaves an old output alone.
// RUN: not mxq-compile %s --emit=llvm -o %t.ll 2>&1 | FileCheck %s
// RUN: FileCheck %s --check-prefix=IR < %t.ll
// CHECK: compile.mlir:[[@LINE+1]]:{{.*}} error: unknown format 'mxfp5'
func.func private @f(!mxq.tensor<32, mxfp5>)
