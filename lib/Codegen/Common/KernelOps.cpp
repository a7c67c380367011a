//===- KernelOps.cpp - The ops of each kernel -----------------------------===//

#include "mxq/Codegen/Common/KernelOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mxq;

SmallVector<Value> mxq::getIntermediateBuffers(const KernelOps &ops) {
  return llvm::map_to_vector(llvm::drop_end(ops), [](Operation *op) {
    return cast<DestinationStyleOpInterface>(op).getDpsInits().front();
  });
}

/// Whether `buffer` only passes data from `producer` to the op after it.
static bool isTemporary(Value buffer, Operation *producer) {
  auto consumer = cast<DestinationStyleOpInterface>(producer->getNextNode());
  return buffer.getDefiningOp<memref::AllocOp>() &&
         !llvm::is_contained(consumer.getDpsInits(), buffer) &&
         llvm::all_of(buffer.getUsers(), [&](Operation *user) {
           return user == producer || user == consumer ||
                  isa<memref::DeallocOp, memref::DimOp>(user);
         });
}

/// False if the ops were fused for another target, or if their buffers have
/// strides that the kernel does not support.
static bool isOneKernel(const KernelOps &ops, CanFuseFn canFuse) {
  for (size_t index = 1; index < ops.size(); ++index)
    if (!canFuse(ArrayRef(ops).take_front(index), ops[index]))
      return false;
  return llvm::all_of(llvm::zip_first(getIntermediateBuffers(ops), ops),
                      [](auto pair) { return std::apply(isTemporary, pair); });
}

FusedKernels::FusedKernels(ModuleOp module, CanFuseFn canFuse) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](FusionOp fusion) {
    if (fusion->getNumOperands() > 0)
      return;
    Block *body = fusion.getBody();
    rewriter.eraseOp(body->getTerminator());
    KernelOps ops(llvm::make_pointer_range(*body));
    if (ops.size() > 1 && isOneKernel(ops, canFuse))
      consumers.insert_range(llvm::drop_begin(ops));
    rewriter.inlineBlockBefore(body, fusion);
    rewriter.eraseOp(fusion);
  });
}

SmallVector<KernelOps> FusedKernels::groupOps(ArrayRef<Operation *> ops) const {
  SmallVector<KernelOps> kernels;
  for (Operation *op : ops)
    (consumers.contains(op) ? kernels.back() : kernels.emplace_back())
        .push_back(op);
  return kernels;
}
