// RUN: mxq-opt %s --convert-mxq-to-nvvm=target=sm_80 --split-input-file --verify-diagnostics

func.func @pipeline_without_tma(%barriers: !llvm.ptr<3>, %i: i32) {
  // expected-error @+1 {{failed to legalize operation 'mxq.pipeline_wait'}}
  mxq.pipeline_wait <stages = 2> %barriers[%i]
  return
}

// -----

func.func @instruction_of_another_vendor(%a: vector<4xi32>, %c: vector<4xf32>) {
  // expected-error @+2 {{failed to legalize}}
  // expected-error @+1 {{requires mfma_k32, so it cannot be lowered for sm_80}}
  %d = mxq.mma <instruction = mfma_k32> %a, %a, %c : vector<4xi32>, vector<4xi32>, vector<4xf32>
  return
}

// -----

#config = #mxq.gemm_config<architecture = "sm_86", lhs = bf16, rhs = #mxq.format<mxfp4>,
    schedule = <panels = 1, row_warps = 1, warp_rows = 8, stages = 3, stream_rows = 16, split_k = 1,
                mainloop = multistage, instruction = mma_sync>>

func.func @configuration_of_another_target() {
  // expected-error @+2 {{failed to legalize}}
  // expected-error @+1 {{is configured for sm_86, so it cannot be lowered for sm_80}}
  mxq.wait_stage #config 0
  return
}
