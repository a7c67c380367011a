// RUN: mxq-opt %s --convert-mxq-to-nvvm=target=sm_120a | FileCheck %s

#config = #mxq.gemm_config<architecture = "sm_120a", lhs = bf16, rhs = #mxq.format<mxfp4>,
    schedule = <panels = 1, row_warps = 1, warp_rows = 8, stages = 3, stream_rows = 16, split_k = 1,
                mainloop = multistage, instruction = mma_sync>>

// CHECK-LABEL: @bf16
// CHECK: nvvm.mma.sync {{.*}}bf16{{.*}}m = 16, n = 8, k = 16
func.func @bf16(%a: vector<4xi32>, %b: vector<2xi32>, %c: vector<4xf32>) {
  %d = mxq.mma <instruction = mma_sync> %a, %b, %c
      : vector<4xi32>, vector<2xi32>, vector<4xf32>
  return
}

// CHECK-LABEL: @mxfp4
// CHECK: nvvm.mma.block_scale {{.*}}ue8m0{{.*}}<mxf4>{{.*}}k = 64
func.func @mxfp4(%a: vector<4xi32>, %b: vector<2xi32>, %c: vector<4xf32>, %s: i32) {
  %d = mxq.mma <instruction = mma_sync_scale, a = <mxfp4>, b = <mxfp4>> %a, %b, %c scales(%s, %s : i32, i32)
      : vector<4xi32>, vector<2xi32>, vector<4xf32>
  return
}

// CHECK-LABEL: @nvfp4
// CHECK: nvvm.mma.block_scale {{.*}}ue4m3{{.*}}mxf4nvf4
func.func @nvfp4(%a: vector<4xi32>, %b: vector<2xi32>, %c: vector<4xf32>, %s: i32) {
  %d = mxq.mma <instruction = mma_sync_scale, a = <nvfp4>, b = <nvfp4>> %a, %b, %c scales(%s, %s : i32, i32)
      : vector<4xi32>, vector<2xi32>, vector<4xf32>
  return
}

// CHECK-LABEL: @mixed_widths
// CHECK: nvvm.mma.block_scale {{.*}}mxf8f6f4{{.*}}k = 32
func.func @mixed_widths(%a: vector<4xi32>, %b: vector<2xi32>, %c: vector<4xf32>, %s: i32) {
  %d = mxq.mma <instruction = mma_sync_scale, a = <mxfp4>, b = <mxfp8_e4m3>> %a, %b, %c scales(%s, %s : i32, i32)
      : vector<4xi32>, vector<2xi32>, vector<4xf32>
  return
}

// CHECK-LABEL: @copies_are_committed_before_the_wait
// CHECK-COUNT-4: nvvm.cp.async.shared.global {{.*}} 16, cache = cg
// CHECK: scf.if
// CHECK: nvvm.cp.async.shared.global
// CHECK: nvvm.cp.async.commit.group
// CHECK-NEXT: nvvm.cp.async.wait.group 1
func.func @copies_are_committed_before_the_wait(%source: !llvm.ptr, %stage: !llvm.ptr<3>, %i: index) {
  mxq.copy_stage #config [%source, %source, %source] row_bytes [%i, %i, %i] rows %i, %i of %i
      batch %i panel %i of %i step %i to %stage warp %i lane %i
  mxq.wait_stage #config 1
  return
}

// CHECK-LABEL: @guarded_copy_reads_no_byte_past_the_row
// CHECK: %[[BYTES:.*]] = arith.select %{{.*}}, %c16_i32{{.*}}, %c0_i32
// CHECK: nvvm.cp.async.shared.global {{.*}}cg, %[[BYTES]]
func.func @guarded_copy_reads_no_byte_past_the_row(%source: !llvm.ptr, %stage: !llvm.ptr<3>, %i: index) {
  mxq.copy_stage #config [%source, %source, %source] row_bytes [%i, %i, %i] rows %i, %i of %i
      batch %i panel %i of %i step %i to %stage warp %i lane %i guarded
  return
}

// CHECK-LABEL: @loop_carries_registers
// CHECK: scf.for {{.*}} -> (f32, f32, f32, f32, f32, f32, f32, f32)
// CHECK: llvm.load {{.*}} : !llvm.ptr<3> -> vector<4xi32>
// CHECK-COUNT-4: nvvm.mma.sync
// CHECK-NOT: nvvm.mma.sync
// CHECK: scf.yield
func.func @loop_carries_registers(%stage: !llvm.ptr<3>, %i: index) {
  %zeros = mxq.zero_fragment : !mxq.fragment<8 x f32>
  %result = scf.for %k = %i to %i step %i iter_args(%acc = %zeros) -> !mxq.fragment<8 x f32> {
    %w = mxq.load_weights #config %stage[1] warp %i lane %i : !mxq.fragment<16 x i32>
    %x = mxq.load_lhs #config %stage[1] warp %i lane %i step %k : !mxq.fragment<4 x i32>
    %next = mxq.warp_mma #config %w, %x, %acc : <16 x i32>, <4 x i32>, <8 x f32>
    scf.yield %next : !mxq.fragment<8 x f32>
  }
  return
}

// CHECK-LABEL: @selected_fragment_is_visited_in_strided_order
// CHECK: %[[R0:.*]] = arith.select
// CHECK: %[[R1:.*]] = arith.select
// CHECK: %[[R2:.*]] = arith.select
// CHECK: %[[R3:.*]] = arith.select
// CHECK: %[[EVEN:.*]] = vector.from_elements %[[R0]], %[[R2]]
// CHECK: llvm.store %[[EVEN]]
// CHECK: %[[ODD:.*]] = vector.from_elements %[[R1]], %[[R3]]
// CHECK: llvm.store %[[ODD]]
func.func @selected_fragment_is_visited_in_strided_order(%stage: !llvm.ptr<3>, %i: index, %c: i1) {
  %zeros = mxq.zero_fragment : !mxq.fragment<4 x i32>
  %x = mxq.load_lhs #config %stage[0] warp %i lane %i step %i : !mxq.fragment<4 x i32>
  %selected = arith.select %c, %x, %zeros : !mxq.fragment<4 x i32>
  mxq.for_each_vector %selected stride 2 : <4 x i32> {
  ^bb0(%index: index, %pair: vector<2xi32>):
    llvm.store %pair, %stage : vector<2xi32>, !llvm.ptr<3>
  }
  return
}
