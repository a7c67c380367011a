//===- KernelSharing.cpp - One function for a kernel that repeats ---------===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "mxq/Codegen/Common/KernelOps.h"

#include <deque>
#include <unordered_map>

using namespace mlir;
using namespace mxq;

namespace {
/// A copy of a kernel's ops, in a function that is in no module yet.
struct OutlinedKernel {
  explicit OutlinedKernel(const KernelOps &original) : original(original) {
    SetVector<Value> used;
    for (Operation *op : original) {
      used.insert_range(op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), used);
    }
    // As arguments these would be allocated. As locals they become dead code.
    SmallVector<Value> intermediates = getIntermediateBuffers(original);
    for (Value buffer : intermediates) {
      used.remove(buffer);
      used.insert_range(buffer.getDefiningOp()->getOperands());
    }
    auto isConstant = [](Value value) {
      return matchPattern(value, m_Constant());
    };
    arguments = llvm::filter_to_vector(used, std::not_fn(isConstant));

    ImplicitLocOpBuilder b(original.front()->getLoc(),
                           original.front()->getContext());
    function = func::FuncOp::create(
        b, "mxq.kernel",
        b.getFunctionType(ValueRange(arguments).getTypes(), {}));
    b.setInsertionPointToStart(function->addEntryBlock());
    IRMapping mapping;
    mapping.map(arguments, function->getArguments());
    for (Value constant : llvm::make_filter_range(used, isConstant))
      b.clone(*constant.getDefiningOp(), mapping);
    for (Value buffer : intermediates)
      b.clone(*buffer.getDefiningOp(), mapping);
    for (Operation *op : original)
      copies.push_back(b.clone(*op, mapping));
    for (Value buffer : intermediates)
      memref::DeallocOp::create(b, mapping.lookup(buffer));
    func::ReturnOp::create(b);
  }

  size_t computeHash() {
    llvm::hash_code code = hash_value(function->getFunctionType());
    function->getBody().walk([&](Operation *op) {
      code = llvm::hash_combine(code, op->getName(), op->getAttrDictionary());
    });
    return code;
  }

  bool equals(OutlinedKernel &other) {
    return OperationEquivalence::isRegionEquivalentTo(
        &function->getBody(), &other.function->getBody(),
        OperationEquivalence::IgnoreLocations);
  }

  /// A function would hide that a buffer is on the stack, or overlaps another.
  bool requiresCallerContext() const {
    return llvm::any_of(llvm::enumerate(arguments), [&](auto argument) {
      return getRootBuffer(argument.value())
                 .template getDefiningOp<memref::AllocaOp>() ||
             mayOverwrite(argument.value(),
                          ArrayRef(arguments).take_front(argument.index()));
    });
  }

  KernelOps original;
  KernelOps copies;
  SmallVector<Value> arguments;
  OwningOpRef<func::FuncOp> function;
};
} // namespace

/// In the order of their first members.
static std::deque<std::deque<OutlinedKernel>>
groupEquivalentKernels(ArrayRef<KernelOps> kernels) {
  std::deque<std::deque<OutlinedKernel>> groups;
  std::unordered_multimap<size_t, std::deque<OutlinedKernel> *> byHash;
  for (const KernelOps &ops : kernels) {
    OutlinedKernel outlined(ops);
    auto [first, last] = byHash.equal_range(outlined.computeHash());
    auto found = std::find_if(first, last, [&](auto &each) {
      return outlined.equals(each.second->front());
    });
    if (outlined.requiresCallerContext())
      groups.emplace_back().push_back(std::move(outlined));
    else
      (found == last
           ? byHash.emplace(outlined.computeHash(), &groups.emplace_back())
           : found)
          ->second->push_back(std::move(outlined));
  }
  return groups;
}

SmallVector<KernelOps> mxq::shareKernels(ModuleOp module,
                                         ArrayRef<KernelOps> kernels) {
  SymbolTable symbols(module);
  SmallVector<KernelOps> distinct;
  for (std::deque<OutlinedKernel> &group : groupEquivalentKernels(kernels)) {
    distinct.push_back(group.size() == 1 ? group.front().original
                                         : group.front().copies);
    if (group.size() == 1)
      continue;
    func::FuncOp function = group.front().function.release();
    function.setPrivate();
    function.setNoInline(true);
    function->setAttr(
        "llvm.linkage",
        LLVM::LinkageAttr::get(module.getContext(), LLVM::Linkage::Internal));
    symbols.insert(function);
    for (OutlinedKernel &outlined : group) {
      const KernelOps &ops = outlined.original;
      OpBuilder b(ops.back());
      func::CallOp::create(b, ops.front()->getLoc(), function,
                           outlined.arguments);
      for (Operation *op : ops)
        op->erase();
    }
  }
  return distinct;
}
