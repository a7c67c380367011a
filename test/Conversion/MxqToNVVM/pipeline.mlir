// RUN: mxq-opt %s --convert-mxq-to-nvvm=target=sm_100a | FileCheck %s

#pipeline = #mxq.pipeline<stages = 2>
#cluster = #mxq.pipeline<stages = 2, cluster_size = 2>

// CHECK-LABEL: @init_is_fenced
// CHECK-COUNT-4: nvvm.mbarrier.init
// CHECK-NEXT: nvvm.fence.mbarrier.init
func.func @init_is_fenced(%barriers: !llvm.ptr<3>) {
  mxq.pipeline_init #pipeline %barriers consumers 8
  return
}

// CHECK-LABEL: @acquire_spins_on_the_previous_phase
// CHECK: %[[PHASE:.*]] = arith.divui %arg1
// CHECK: %[[NEXT:.*]] = arith.addi %[[PHASE]]
// CHECK: scf.while
// CHECK: %[[PARITY:.*]] = arith.andi %[[NEXT]]
// CHECK: nvvm.mbarrier.try_wait %{{.*}}, %[[PARITY]]
// CHECK: scf.condition
func.func @acquire_spins_on_the_previous_phase(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_acquire #pipeline %barriers[%i]
  return
}

// CHECK-LABEL: @wait_spins_on_the_current_phase
// CHECK: %[[PHASE:.*]] = arith.divui %arg1
// CHECK: %[[PARITY:.*]] = arith.andi %[[PHASE]]
// CHECK: nvvm.mbarrier.try_wait %{{.*}}, %[[PARITY]]
// CHECK-NOT: tcgen05
func.func @wait_spins_on_the_current_phase(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_wait #pipeline %barriers[%i]
  return
}

// CHECK-LABEL: @tensor_memory_is_fenced_after_the_wait
// CHECK: nvvm.mbarrier.try_wait {{.*}}cluster
// CHECK: nvvm.tcgen05.fence <after>
func.func @tensor_memory_is_fenced_after_the_wait(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_wait #cluster %barriers[%i] tensor_memory
  return
}

// CHECK-LABEL: @commit_expects_bytes
// CHECK: %[[BYTES:.*]] = arith.constant 4096 : i32
// CHECK: nvvm.mbarrier.arrive.expect_tx %{{.*}}, %[[BYTES]]
func.func @commit_expects_bytes(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_commit #pipeline %barriers[%i] bytes 4096
  return
}

// CHECK-LABEL: @commit_after_mma_reaches_both_blocks
// CHECK: %[[MASK:.*]] = arith.constant 3 : i16
// CHECK: nvvm.tcgen05.commit %{{.*}}, multicast_mask = %[[MASK]] {{.*}}cta_2
func.func @commit_after_mma_reaches_both_blocks(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_commit #cluster %barriers[%i]
  return
}

// CHECK-LABEL: @every_lane_fences_the_proxy_before_one_arrives
// CHECK-NOT: scf.if
// CHECK: nvvm.fence.proxy {{.*}}async.shared
// CHECK: nvvm.bar.warp.sync
// CHECK: scf.if
// CHECK: nvvm.mbarrier.arrive
func.func @every_lane_fences_the_proxy_before_one_arrives(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_release #pipeline %barriers[%i] after shared_load
  return
}

// CHECK-LABEL: @accumulators_are_released_at_the_leader
// CHECK: nvvm.tcgen05.fence <before>
// CHECK: nvvm.bar.warp.sync
// CHECK: %[[REMOTE:.*]] = nvvm.mapa
// CHECK: nvvm.mbarrier.arrive %[[REMOTE]]
func.func @accumulators_are_released_at_the_leader(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_release #cluster %barriers[%i] after tensor_memory_load
  return
}

// CHECK-LABEL: @release_after_mma_is_asynchronous
// CHECK-NOT: nvvm.mbarrier.arrive
// CHECK: nvvm.tcgen05.commit
// CHECK-NEXT: return
func.func @release_after_mma_is_asynchronous(%barriers: !llvm.ptr<3>, %i: i32) {
  mxq.pipeline_release #pipeline %barriers[%i] after tensor_memory_mma
  return
}

// CHECK-LABEL: @tma_load_of_one_block
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global %arg0, %arg2, {{.*}}isCTAOnly = true
func.func @tma_load_of_one_block(%barriers: !llvm.ptr<3>, %i: i32, %map: !llvm.ptr, %x: index) {
  mxq.tma_load #pipeline %barriers[%i] %map[%x, %x, %x] to %barriers
  return
}

// CHECK-LABEL: @tma_load_counts_at_the_leader
// CHECK: nvvm.mapa
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}}cta_2
func.func @tma_load_counts_at_the_leader(%barriers: !llvm.ptr<3>, %i: i32, %map: !llvm.ptr, %x: index) {
  mxq.tma_load #cluster %barriers[%i] %map[%x, %x, %x] to %barriers
  return
}

// CHECK-LABEL: @cluster_barrier_orders_tensor_memory
// CHECK: nvvm.tcgen05.fence <before>
// CHECK: nvvm.bar.warp.sync
// CHECK-NEXT: nvvm.cluster.arrive
// CHECK-NEXT: nvvm.cluster.wait
// CHECK-NEXT: nvvm.tcgen05.fence <after>
func.func @cluster_barrier_orders_tensor_memory() {
  mxq.cluster_barrier tensor_memory {cluster_size = 2 : i32}
  return
}

// CHECK-LABEL: @block_barrier_and_warp_roles
// CHECK: nvvm.bar.warp.sync
// CHECK-NEXT: nvvm.barrier0
// CHECK-NEXT: nvvm.setmaxregister increase 232
// CHECK-NEXT: nvvm.setmaxregister decrease 40
// CHECK-NEXT: nvvm.elect.sync
func.func @block_barrier_and_warp_roles() -> i1 {
  mxq.cluster_barrier
  mxq.reallocate_registers increase 232
  mxq.reallocate_registers 40
  %elected = mxq.elect
  return %elected : i1
}
