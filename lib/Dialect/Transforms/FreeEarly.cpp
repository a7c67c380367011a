//===- FreeEarly.cpp - Frees buffers after their last use -----------------===//

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mxq/Dialect/Transforms/Passes.h"

namespace mxq {
#define GEN_PASS_DEF_FREEEARLYPASS
#include "mxq/Dialect/Transforms/Passes.h.inc"
} // namespace mxq

using namespace mlir;

/// Null if the buffer may be reached other than through views of it.
static Operation *findLastUse(memref::AllocOp alloc) {
  Operation *last = alloc;
  SmallVector<Operation *> users(alloc->getUsers());
  while (!users.empty()) {
    Operation *user = users.pop_back_val();
    Operation *ancestor = alloc->getBlock()->findAncestorOpInBlock(*user);
    bool returnsBuffer = llvm::any_of(
        user->getResultTypes(), llvm::IsaPred<BaseMemRefType, TensorType>);
    if (!ancestor || user->hasTrait<OpTrait::IsTerminator>() ||
        isa<memref::DeallocOp, memref::ExtractAlignedPointerAsIndexOp>(user) ||
        (returnsBuffer && !isa<ViewLikeOpInterface>(user)))
      return nullptr;
    if (returnsBuffer)
      llvm::append_range(users, user->getUsers());
    if (last->isBeforeInBlock(ancestor))
      last = ancestor;
  }
  return last;
}

/// Whether `copy` is the last use of one whole buffer, and the first of another
/// like it.
static bool isMove(memref::CopyOp copy) {
  auto source = copy.getSource().getDefiningOp<memref::AllocOp>();
  auto target = copy.getTarget().getDefiningOp<memref::AllocOp>();
  return source && target && target->getNextNode() == copy &&
         source.getType() == target.getType() &&
         source->getBlock() == copy->getBlock() && findLastUse(source) == copy;
}

static void removeMoves(ModuleOp module) {
  SmallVector<memref::CopyOp> moves;
  module.walk([&](memref::CopyOp copy) {
    if (isMove(copy))
      moves.push_back(copy);
  });
  for (memref::CopyOp copy : moves) {
    Operation *target = copy.getTarget().getDefiningOp();
    target->replaceAllUsesWith(ValueRange(copy.getSource()));
    copy.erase();
    target->erase();
  }
}

namespace {
struct FreeEarlyPass : mxq::impl::FreeEarlyPassBase<FreeEarlyPass> {
  void runOnOperation() override {
    removeMoves(getOperation());
    // Inserting an op would make the block number its ops again.
    SmallVector<std::pair<memref::AllocOp, Operation *>> lifetimes;
    getOperation().walk([&](memref::AllocOp alloc) {
      if (Operation *last = findLastUse(alloc))
        lifetimes.emplace_back(alloc, last);
    });
    for (auto [alloc, last] : lifetimes) {
      OpBuilder builder(last->getNextNode());
      Operation *dealloc =
          memref::DeallocOp::create(builder, alloc.getLoc(), alloc);
      for (Operation *op : {alloc.getOperation(), dealloc})
        op->setAttr(bufferization::BufferizationDialect::kManualDeallocation,
                    builder.getUnitAttr());
    }
  }
};
} // namespace
