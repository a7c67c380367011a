//===- MxqToRuntime.td ---------------------------------*- tablegen -*-===//

include "mlir/Pass/PassBase.td"

def ConvertMxqToRuntimePass
    : Pass<"convert-mxq-to-runtime", "::mlir::ModuleOp"> {
  let summary = "Hand threads and failed checks to the runtime";
  let description = [{
    The body of each `mxq.tasks` loop becomes a function, which
    `mxq_parallel_for` runs. A `cf.assert` or an `mxq.assert` that fails calls
    the runtime, which ends the call with an error and leaves the process
    running. A recursive function checks its stack. A `memref.copy` with strides
    becomes a `linalg.copy`, which needs no support library.

    For a GPU, each `gpu.func` moves to the nested module `@mxq_kernels`, and each
    one-dimensional `gpu.launch_func` or `gpu.launch` calls `mxq_launch`. So does
    an `scf.parallel` marked `mxq.kernel`, as in stored IR. The host reads device memory
    through `mxq_read`, and finds its constants there through `mxq_constant`.
    A kernel that has checks is launched by `mxq_launch_checked`, which waits.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"cpu"}],
           "The CPU, or the GPU whose memory holds the buffers">,
  ];
  let dependentDialects = ["::mxq::MxqDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::gpu::GPUDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def OwnResultsPass : Pass<"mxq-own-results", "::mlir::ModuleOp"> {
  let summary = "Give each result of a C function a buffer of its own";
  let description = [{
    In a function marked `mxq.signature`, copies each returned buffer that is
    not all of an allocation made for it. It runs before kernels are generated.
  }];
  let dependentDialects = ["::mlir::linalg::LinalgDialect",
                           "::mlir::memref::MemRefDialect"];
}

def ConvertToCInterfacePass
    : Pass<"mxq-convert-to-c-interface", "::mlir::ModuleOp"> {
  let summary = "Take pointers and sizes, and write to the caller's memory";
  let description = [{
    A function marked `mxq.signature`, which is its type before decomposition,
    reads [its C parameters](embedding.md#ahead-of-time) from consecutive 8-byte
    slots, and checks them. The caller's buffers replace the allocations of its
    results, so nothing is copied.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"cpu"}],
           "A GPU needs its buffers aligned to 16 bytes">,
  ];
  let dependentDialects = ["::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::memref::MemRefDialect"];
}

def VerifyLoweredPass : Pass<"mxq-verify-lowered", "::mlir::ModuleOp"> {
  let summary = "Fail if an op is left that LLVM cannot translate";
}
