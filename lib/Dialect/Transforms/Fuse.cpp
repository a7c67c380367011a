//===- Fuse.cpp - Groups the ops that share a kernel ----------------------===//

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "mxq/Dialect/Transforms/FusionRules.h"
#include "mxq/Dialect/Transforms/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_FUSEPASS
#include "mxq/Dialect/Transforms/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

/// Each op but the last has one result, an intermediate, which the next reads.
using FusionChain = SmallVector<Operation *, 3>;

//===----------------------------------------------------------------------===//
// Finding chains
//===----------------------------------------------------------------------===//

/// Whether a producer must not be moved below `op`. One of its operands could
/// be a `bufferization.to_tensor` of a buffer that `op` modifies.
static bool isFusionBarrier(Operation *op) {
  if (isa<AssertOp, cf::AssertOp>(op))
    return false;
  auto effects = getEffectsRecursively(op);
  return !effects ||
         llvm::any_of(*effects, [](const MemoryEffects::EffectInstance &each) {
           return isa<MemoryEffects::Write, MemoryEffects::Free>(
               each.getEffect());
         });
}

static bool isOnlyReader(Operation *consumer, Operation *producer) {
  return llvm::all_of(producer->getUsers(), [&](Operation *user) {
    return user == consumer || isa<tensor::DimOp>(user);
  });
}

static bool isFusionCandidate(Operation *op) {
  return isa<PartOpInterface, linalg::LinalgOp>(op) &&
         cast<DestinationStyleOpInterface>(op).hasPureTensorSemantics();
}

/// Returns the chains of at least two ops.
static SmallVector<FusionChain> findChains(Block &block, CanFuseFn canFuse) {
  // In the order of their last ops. One that grows moves to the end.
  SmallVector<FusionChain> chains;
  DenseMap<Operation *, size_t> indexByLastOp;
  for (Operation &op : block) {
    if (isFusionBarrier(&op))
      indexByLastOp.clear();
    if (!isFusionCandidate(&op))
      continue;
    std::optional<size_t> latest;
    for (Value operand : op.getOperands()) {
      auto found = indexByLastOp.find(operand.getDefiningOp());
      if (found != indexByLastOp.end() && found->second > latest &&
          isOnlyReader(&op, found->first) &&
          canFuse(chains[found->second], &op))
        latest = found->second;
    }
    FusionChain chain;
    if (latest) {
      chain.swap(chains[*latest]);
      indexByLastOp.erase(chain.back());
    }
    chain.push_back(&op);
    indexByLastOp[&op] = chains.size();
    chains.push_back(std::move(chain));
  }
  llvm::erase_if(chains,
                 [](const FusionChain &chain) { return chain.size() < 2; });
  return chains;
}

//===----------------------------------------------------------------------===//
// Creating the op
//===----------------------------------------------------------------------===//

static MutableOperandRange getInitOperands(Operation *op) {
  return cast<DestinationStyleOpInterface>(op).getDpsInitsMutable();
}

/// If the body of `op` reads its init, makes it read a new input instead.
static void moveInitToInputs(RewriterBase &rewriter, Operation *&op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp || linalgOp.getRegionOutputArgs().front().use_empty())
    return;
  Value init = linalgOp.getDpsInits().front();
  SmallVector<Value> inputs = linalgOp.getDpsInputs();
  inputs.push_back(init);
  SmallVector<AffineMap> maps = linalgOp.getIndexingMapsArray();
  maps.push_back(linalgOp.getIndexingMapsArray().back());
  rewriter.setInsertionPoint(op);
  auto generic =
      linalg::GenericOp::create(rewriter, op->getLoc(), init.getType(), inputs,
                                init, maps, linalgOp.getIteratorTypesArray());
  generic.getRegion().takeBody(op->getRegion(0));
  generic.getBody()->addArgument(getElementTypeOrSelf(init), init.getLoc());
  rewriter.replaceOp(std::exchange(op, generic), generic);
}

/// Leaves each intermediate with no use but as an input of the next op, and
/// with an init that only provides its shape.
static void isolateIntermediates(RewriterBase &rewriter, FusionChain &chain) {
  for (size_t index = 0; index + 1 < chain.size(); ++index) {
    moveInitToInputs(rewriter, chain[index]);
    Value intermediate = chain[index]->getResult(0);
    Value init = getInitOperands(chain[index])[0].get();
    Operation *&consumer = chain[index + 1];
    if (getInitOperands(consumer)[0].get() == intermediate) {
      moveInitToInputs(rewriter, consumer);
      getInitOperands(consumer)[0].set(init);
    }
    intermediate.replaceUsesWithIf(
        init, [&](OpOperand &use) { return use.getOwner() != consumer; });
  }
}

static SmallVector<Value> getDynamicSizes(OpBuilder &builder, Value tensor) {
  if (auto empty = tensor.getDefiningOp<tensor::EmptyOp>())
    return empty.getDynamicSizes();
  return tensor::createDynamicDimValues(builder, tensor.getLoc(), tensor);
}

/// Replaces `chain` with an `mxq.fusion` at the location of its last op.
static void createFusion(RewriterBase &rewriter, FusionChain &chain) {
  isolateIntermediates(rewriter, chain);
  Operation *last = chain.back();
  rewriter.setInsertionPoint(last);
  SmallVector<Operation *> bodyOps;
  for (Operation *op : llvm::drop_end(chain)) {
    OpOperand &init = getInitOperands(op)[0];
    auto empty =
        tensor::EmptyOp::create(rewriter, op->getLoc(), init.get().getType(),
                                getDynamicSizes(rewriter, init.get()));
    init.set(empty);
    bodyOps.append({empty, op});
  }
  bodyOps.push_back(last);

  SetVector<Value> inputs;
  for (Operation *op : chain) {
    inputs.insert_range(cast<DestinationStyleOpInterface>(op).getDpsInputs());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
  }
  inputs.remove_if([&](Value input) {
    return !isa<RankedTensorType>(input.getType()) ||
           llvm::is_contained(chain, input.getDefiningOp());
  });
  auto fusion =
      FusionOp::create(rewriter, chain.front()->getLoc(), inputs.getArrayRef(),
                       getInitOperands(last).getAsOperandRange());
  last->replaceAllUsesWith(fusion);

  Block *body = fusion.getBody();
  IRMapping arguments;
  arguments.map(inputs, body->getArguments());
  for (Operation *op : bodyOps)
    op->moveBefore(body, body->end());
  // An input may have any number of other uses, so this does not visit those.
  body->walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(arguments.lookupOrDefault(operand.get()));
  });
  getInitOperands(last).assign(fusion.getOutputArguments());
  rewriter.setInsertionPointToEnd(body);
  mxq::YieldOp::create(rewriter, last->getLoc(), last->getResults());
}

static void fuseModule(ModuleOp module, CanFuseFn canFuse) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](Block *block) {
    if (isa<FusionOp>(block->getParentOp()))
      return;
    for (FusionChain &chain : findChains(*block, canFuse))
      createFusion(rewriter, chain);
  });
}

namespace {
struct FusePass : mxq::impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (GpuTarget::isGpuName(target)) {
      if (!lookupTarget<GpuTarget>(module, target))
        return signalPassFailure();
      return fuseModule(module, canFuseOnGpu);
    }
    std::optional<CpuTarget> cpu = lookupTarget<CpuTarget>(module, target);
    if (!cpu)
      return signalPassFailure();
    fuseModule(module, [&](ArrayRef<Operation *> chain, Operation *consumer) {
      return canFuseOnCpu(chain, consumer, *cpu);
    });
  }
};
} // namespace
