// RUN: mxq-opt %s --convert-mxq-to-rocdl=target=gfx942 | FileCheck %s

#config = #mxq.gemm_config<architecture = "gfx942", lhs = bf16, rhs = #mxq.format<mxfp4>,
    schedule = <panels = 1, row_warps = 1, warp_rows = 16, stages = 2, stream_rows = 16, split_k = 1,
                mainloop = multistage, instruction = mfma_k16>>

// CHECK-LABEL: @bf16_is_passed_as_integers
// CHECK: rocdl.mfma.f32.16x16x16bf16.1k {{.*}}(vector<4xi16>, vector<4xi16>
func.func @bf16_is_passed_as_integers(%a: vector<2xi32>, %b: vector<2xi32>, %c: vector<4xf32>) {
  %d = mxq.mma <instruction = mfma_k16> %a, %b, %c
      : vector<2xi32>, vector<2xi32>, vector<4xf32>
  return
}

// CHECK-LABEL: @stores_are_delayed_until_the_wait
// CHECK-COUNT-5: llvm.load
// CHECK-NEXT: rocdl.sched.barrier 0
// CHECK-NOT: llvm.store
// CHECK: rocdl.s.sleep 1
// CHECK-COUNT-5: llvm.store {{.*}}!llvm.ptr<3>
// CHECK: rocdl.s.sleep 2
func.func @stores_are_delayed_until_the_wait(%source: !llvm.ptr, %stage: !llvm.ptr<3>, %i: index) {
  mxq.copy_stage #config [%source, %source, %source] row_bytes [%i, %i, %i] rows %i, %i of %i
      batch %i panel %i of %i step %i to %stage warp %i lane %i
  rocdl.s.sleep 1
  mxq.wait_stage #config 0
  rocdl.s.sleep 2
  return
}

// CHECK-LABEL: @barrier_fences_the_workgroup
// CHECK: llvm.fence syncscope("workgroup") release
// CHECK-NEXT: rocdl.s.barrier
// CHECK-NEXT: llvm.fence syncscope("workgroup") acquire
func.func @barrier_fences_the_workgroup() {
  gpu.barrier
  return
}
