// RUN: mxq-opt %s --convert-mxq-to-runtime=target=sm_90a --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=gpu.

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @copy(%map: !llvm.ptr {mxq.tensor_map}) kernel
        attributes {known_block_size = array<i32: 64, 1, 1>, mxq.cluster = 2} {
      gpu.return
    }
  }
  // CHECK-LABEL: @persistent_kernel_takes_its_tensor_map_by_value
  // CHECK: call @mxq_launch(
  // CHECK: module @mxq_kernels
  // CHECK: func.func @copy({{.*}}llvm.byval = !llvm.array<128 x i8>
  // CHECK-SAME: nvvm.cluster_dim = array<i32: 2, 1, 1>, nvvm.maxntid = array<i32: 64>, nvvm.minctasm = 1
  func.func @persistent_kernel_takes_its_tensor_map_by_value(%map: !llvm.ptr, %n: index) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@copy blocks in (%n, %c1, %c1) threads in (%n, %c1, %c1) args(%map : !llvm.ptr)
    return
  }
}

// -----

// CHECK-LABEL: @failed_check_is_recorded_and_returns
// CHECK: call @mxq_launch_checked(
// CHECK: func.func @kernel_0(%{{.*}}: i1, %[[MESSAGE:.*]]: i64, %[[RECORD:.*]]: !llvm.ptr)
// CHECK: llvm.cmpxchg %[[RECORD]], %{{.*}}, %[[MESSAGE]]
// CHECK: cf.cond_br %arg0
func.func @failed_check_is_recorded_and_returns(%isValid: i1, %n: index) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %c1, %sz = %c1) {
    cf.assert %isValid, "invalid"
    gpu.terminator
  }
  return
}

// -----

llvm.mlir.global external @mxq_shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>

// CHECK-LABEL: @stored_parallel_loop_is_a_kernel
// CHECK-NOT: scf.parallel
// CHECK: call @mxq_launch(
// CHECK: module @mxq_kernels
// CHECK-NEXT: llvm.mlir.global external @mxq_shared
// CHECK: func.func @stored_0({{.*}}nvvm.maxntid = array<i32: 32>
func.func @stored_parallel_loop_is_a_kernel(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%block) = (%c0) to (%n) step (%c1) {
    %shared = llvm.mlir.addressof @mxq_shared : !llvm.ptr<3>
    llvm.store %shared, %shared : !llvm.ptr<3>, !llvm.ptr<3>
  } {mxq.kernel = "stored", mxq.threads = 32, mxq.shared_bytes = 8}
  return
}

// -----

func.func @two_dimensions(%n: index) {
  // expected-error @+1 {{must be synchronous and one-dimensional}}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) {
    gpu.terminator
  }
  return
}
