//===- MachineCode.cpp - From LLVM IR to code -----------------------------===//

#include "mxq/Backend/MachineCode.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar/DCE.h"
#include "llvm/Transforms/Scalar/InstSimplifyPass.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"

using namespace llvm;
using namespace mxq;

/// Whether `function` is a long sequence of calls, as for the layers of a
/// model. Optimizing that gains nothing, and takes time that grows faster than
/// its length.
static bool isLongCallSequence(const Function &function) {
  constexpr int64_t kMaxCallCount = 128;
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> loops;
  FindFunctionBackedges(function, loops);
  return loops.empty() &&
         count_if(instructions(function), [](const Instruction &instruction) {
           return isa<CallInst>(instruction) &&
                  !isa<IntrinsicInst>(instruction) &&
                  !cast<CallInst>(instruction).isInlineAsm();
         }) > kMaxCallCount;
}

/// LLVM's scheduler takes time quadratic in the length of a block. Generated
/// kernels have vectors, and are optimized whatever their length.
static bool hasHugeBlock(const Function &function) {
  constexpr size_t kMaxBlockSize = 5000;
  return any_of(function, [](const BasicBlock &block) {
    return block.size() > kMaxBlockSize &&
           none_of(block, [](const Instruction &instruction) {
             return instruction.getType()->isVectorTy();
           });
  });
}

/// LLVM's loop passes take time quadratic in the number of a function's loops.
static void outlineManyLoops(Function &function) {
  constexpr size_t kMaxLoopCount = 128;
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  if (loops.getTopLevelLoops().size() <= kMaxLoopCount)
    return;
  CodeExtractorAnalysisCache cache(function);
  for (Loop *loop : loops)
    if (Function *outlined =
            CodeExtractor(loop->getBlocks()).extractCodeRegion(cache))
      outlined->addFnAttr(Attribute::NoInline);
}

void mxq::restrictFeatures(Function &function, const TargetMachine &machine,
                           ArrayRef<StringRef> features) {
  function.addFnAttr("target-cpu",
                     machine.getTargetTriple().isX86() ? "x86-64" : "generic");
  function.addFnAttr("target-features",
                     features.empty() ? "" : "+" + join(features, ",+"));
  function.addFnAttr("tune-cpu", machine.getTargetCPU());
}

void mxq::optimize(Module &module, TargetMachine &machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  for (Function &function : module) {
    function.setDoesNotThrow();
    if (function.isDeclaration() || function.hasFnAttribute("target-cpu"))
      continue;
    // Lets another tool compile the printed IR as this one would.
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    function.addFnAttr("target-features", machine.getTargetFeatureString());
  }
  if (machine.getOptLevel() == CodeGenOptLevel::None)
    return;

  bool isGpu = machine.getTargetTriple().isGPU();
  for (Function *function : to_vector(make_pointer_range(module)))
    if (!isGpu && !function->isDeclaration())
      outlineManyLoops(*function);

  // Kernels are unrolled as far as their registers allow already.
  PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopInterleaving = false;
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  FunctionPassManager cleanupPasses;
  cleanupPasses.addPass(InstSimplifyPass());
  cleanupPasses.addPass(DCEPass());
  for (Function &function : module)
    if (!function.isDeclaration() &&
        (isLongCallSequence(function) || (!isGpu && hasHugeBlock(function)))) {
      cleanupPasses.run(function, functions);
      function.addFnAttr(Attribute::NoInline);
      function.addFnAttr(Attribute::OptimizeNone);
    }
  builder.buildPerModuleDefaultPipeline(OptimizationLevel::O2)
      .run(module, modules);
}

std::string mxq::emitCode(Module &module, TargetMachine &machine,
                          CodeGenFileType kind) {
  SmallString<0> code;
  raw_svector_ostream stream(code);
  emitCode(module, machine, kind, stream);
  return std::string(code);
}

void mxq::emitCode(Module &module, TargetMachine &machine, CodeGenFileType kind,
                   raw_pwrite_stream &stream) {
  legacy::PassManager passes;
  [[maybe_unused]] bool isUnsupported =
      machine.addPassesToEmitFile(passes, stream, nullptr, kind);
  assert(!isUnsupported && "only PTX has no object files");
  passes.run(module);
}
