//===- HoistPacking.cpp - Moves packing out of the call -------------------===//

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "mxq/Dialect/Transforms/Constants.h"
#include "mxq/Dialect/Transforms/Passes.h"
#include "mxq/Format/Reference.h"

namespace mxq {
#define GEN_PASS_DEF_HOISTPACKINGPASS
#include "mxq/Dialect/Transforms/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

/// The value of `value`, if it is an `assemble` or a `quantize` of constants.
static std::optional<Tensor> evaluateTensor(Value value) {
  Operation *producer = value.getDefiningOp();
  TensorSpec spec = cast<ScaledTensorType>(value.getType()).getSpec();
  if (!isa_and_present<AssembleOp, QuantizeOp>(producer) ||
      ShapedType::isDynamicShape(spec.shape))
    return std::nullopt;

  SmallVector<Array, 3> operands;
  for (Value operand : producer->getOperands()) {
    std::optional<Array> array = evaluateConstant(operand);
    if (!array)
      return std::nullopt;
    operands.push_back(*array);
  }
  auto quantize = dyn_cast<QuantizeOp>(producer);
  if (!quantize)
    return Tensor{spec, operands};
  return expectedToOptional(
      reference::quantize(operands[0], spec, quantize.getRuleOrDefault(),
                          quantize.getTensorScale() ? &operands[1] : nullptr));
}

static LogicalResult packConstant(RelayoutOp op) {
  std::optional<Tensor> packed = evaluateTensor(op.getInput());
  if (packed)
    packed = expectedToOptional(
        reference::relayout(*packed, op.getType().getSpec().layout));
  if (!packed)
    return failure();

  ImplicitLocOpBuilder builder(op.getLoc(), op.getInput().getDefiningOp());
  Value result = createConstant(builder, *packed);
  for (Operation *user : op.getInput().getUsers())
    if (isa<RelayoutOp>(user) && user->getResult(0).getType() == op.getType())
      user->replaceAllUsesWith(ValueRange(result));
  return success();
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

/// The calls of `function`, unless it is also used in some other way.
static std::optional<SmallVector<func::CallOp>>
findCalls(func::FuncOp function, const SymbolUserMap &users) {
  SmallVector<func::CallOp> calls;
  for (Operation *user : users.getUsers(function)) {
    if (!isa<func::CallOp>(user))
      return std::nullopt;
    calls.push_back(cast<func::CallOp>(user));
  }
  return calls;
}

namespace {
/// How a function gets weights from nothing but its arguments.
struct Preparation {
  /// Clones the ops with `arguments` as their `sources`, and packs the weights.
  Value emitPacking(OpBuilder &builder, ValueRange arguments,
                    Type packed) const {
    IRMapping mapping;
    mapping.map(sources, arguments);
    for (Operation *op : ops)
      builder.clone(*op, mapping);
    return builder.createOrFold<RelayoutOp>(weights.getLoc(), packed,
                                            mapping.lookup(weights));
  }

  Value weights;
  SmallVector<BlockArgument> sources;
  /// Empty if the weights are an argument themselves.
  SetVector<Operation *> ops;
};
} // namespace

/// Adds what `value` is computed from. Fails unless that is free of effects,
/// and in the function's first block.
static LogicalResult traceSources(Value value, Block &entry,
                                  Preparation &preparation) {
  if (value.getParentBlock() != &entry)
    return failure();
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (!llvm::is_contained(preparation.sources, argument))
      preparation.sources.push_back(argument);
    return success();
  }
  Operation *op = value.getDefiningOp();
  if (!preparation.ops.insert(op))
    return success();
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  // Only data movement is cheap to repeat for each caller.
  return success(isMemoryEffectFree(op) &&
                 !isa<MatmulOpInterface, QuantizeOp, RelayoutOp>(op) &&
                 llvm::all_of(inputs, [&](Value input) {
                   return succeeded(traceSources(input, entry, preparation));
                 }));
}

/// Whether nothing but the weights depends on the sources.
static bool isSelfContained(const Preparation &preparation) {
  Block *entry = Value(preparation.weights).getParentBlock();
  SetVector<Value> dependent(llvm::from_range, preparation.sources);
  for (size_t i = 0; i < dependent.size(); ++i) {
    if (dependent[i] == preparation.weights)
      continue;
    for (Operation *user : dependent[i].getUsers()) {
      Operation *op = entry->findAncestorOpInBlock(*user);
      if (!preparation.ops.contains(op))
        return false;
      dependent.insert_range(op->getResults());
    }
  }
  return true;
}

static std::optional<Preparation> findPreparation(Value weights,
                                                  func::FuncOp function) {
  Preparation preparation{weights, {}, {}};
  if (failed(traceSources(weights, function.front(), preparation)) ||
      !isSelfContained(preparation))
    return std::nullopt;
  preparation.ops = topologicalSort(preparation.ops);
  llvm::sort(preparation.sources, [](BlockArgument a, BlockArgument b) {
    return a.getArgNumber() < b.getArgNumber();
  });
  // A function that was written with `mxq.assemble` keeps its signature.
  bool isImported =
      llvm::any_of(preparation.sources, [&](BlockArgument source) {
        return function.getArgAttr(source.getArgNumber(), kElementAttrName) !=
               nullptr;
      });
  bool mayMerge = isImported && llvm::none_of(function.getArgumentTypes(),
                                              llvm::IsaPred<MemRefType>);
  return preparation.ops.empty() || mayMerge ? std::optional(preparation)
                                             : std::nullopt;
}

/// `argumentIndices` are those that the sources had before any was erased.
static void addPrepareFunction(func::FuncOp function,
                               const Preparation &preparation,
                               ArrayRef<int64_t> argumentIndices, Type packed,
                               SymbolTable &symbols) {
  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  auto prepare = func::FuncOp::create(
      builder,
      (function.getName() + "_prepare_" + Twine(argumentIndices.front())).str(),
      builder.getFunctionType(ValueRange(preparation.sources).getTypes(),
                              packed));
  for (auto [index, source] : llvm::enumerate(preparation.sources))
    if (Attribute element =
            function.getArgAttr(source.getArgNumber(), kElementAttrName))
      prepare.setArgAttr(index, kElementAttrName, element);
  if (!preparation.ops.empty()) {
    prepare->setAttr(kPreparesAttrName, function.getSymNameAttr());
    prepare->setAttr(kSourcesAttrName,
                     builder.getDenseI64ArrayAttr(argumentIndices));
  }
  symbols.insert(prepare, function->getIterator());
  builder.setInsertionPointToStart(prepare.addEntryBlock());
  func::ReturnOp::create(builder, preparation.emitPacking(
                                      builder, prepare.getArguments(), packed));
}

/// Makes the first source the packed weights, and erases the others. Users get
/// the weights back in the old layout, by an op that folds into each user that
/// can do without.
static void replaceSourcesWithPacked(func::FuncOp function,
                                     const Preparation &preparation,
                                     Type packed) {
  BlockArgument argument = preparation.sources.front();
  Value weights = preparation.weights;
  auto builder = OpBuilder::atBlockBegin(&function.front());
  auto unpacked = RelayoutOp::create(builder, argument.getLoc(),
                                     weights.getType(), argument);
  weights.replaceAllUsesExcept(unpacked, unpacked);
  for (Operation *op : llvm::reverse(preparation.ops))
    if (op->use_empty())
      op->erase();
  argument.setType(packed);
  function.removeArgAttr(argument.getArgNumber(), kElementAttrName);
  function.setType(function.getFunctionType().clone(
      function.front().getArgumentTypes(), function.getResultTypes()));
  for (BlockArgument merged : llvm::drop_begin(preparation.sources))
    (void)function.eraseArgument(merged.getArgNumber());

  for (Operation *user : llvm::to_vector(unpacked->getUsers())) {
    SmallVector<Value> folded;
    builder.setInsertionPoint(user);
    if (succeeded(builder.tryFold(user, folded)) && !folded.empty())
      user->replaceAllUsesWith(folded);
  }
}

/// Returns what packs the weights, unless they were packed already.
static RelayoutOp packCallOperands(func::CallOp call,
                                   const Preparation &preparation,
                                   Type packed) {
  auto argumentIndices =
      llvm::map_to_vector(preparation.sources, [](BlockArgument source) {
        return source.getArgNumber();
      });
  auto operands =
      llvm::map_to_vector(argumentIndices, [&](unsigned argumentIndex) {
        return call.getOperand(argumentIndex);
      });
  OpBuilder builder(call);
  Value weights = preparation.emitPacking(builder, operands, packed);
  call.setOperand(argumentIndices.front(), weights);
  for (unsigned argumentIndex :
       llvm::reverse(llvm::drop_begin(argumentIndices)))
    call->eraseOperand(argumentIndex);
  return weights.getDefiningOp<RelayoutOp>();
}

/// A function that only returns what it packs is there to do the packing.
static bool packsWeights(RelayoutOp op) {
  return op.getType().getLayout() &&
         llvm::any_of(op->getUsers(),
                      llvm::IsaPred<MatmulOpInterface, func::CallOp>);
}

namespace {
struct HoistPackingPass : mxq::impl::HoistPackingPassBase<HoistPackingPass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTableCollection symbols;
    SymbolUserMap users(symbols, getOperation());
    SmallVector<RelayoutOp> worklist;
    getOperation().walk([&](RelayoutOp op) { worklist.push_back(op); });
    getOperation().walk([&](func::FuncOp function) {
      for (BlockArgument argument : function.getArguments())
        originalIndices[argument] = argument.getArgNumber();
    });
    while (!worklist.empty()) {
      RelayoutOp op = worklist.pop_back_val();
      if (packsWeights(op) && failed(packConstant(op)))
        llvm::append_range(worklist, hoistToCallers(op, symbols, users));
    }
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, getOperation()->getRegions());
  }

  /// Returns the ops that now pack the argument, one for each call.
  SmallVector<RelayoutOp> hoistToCallers(RelayoutOp op,
                                         SymbolTableCollection &symbols,
                                         const SymbolUserMap &users) {
    auto function = op->getParentOfType<func::FuncOp>();
    if (!function || op.getInput().getType().getLayout())
      return {};
    std::optional<Preparation> preparation =
        findPreparation(op.getInput(), function);
    std::optional<SmallVector<func::CallOp>> calls = findCalls(function, users);
    if (!preparation || !calls)
      return {};

    Type packed = op.getType();
    auto argumentIndices =
        llvm::map_to_vector(preparation->sources, [&](Value source) {
          return originalIndices[source];
        });
    if (function.isPublic() && (emitPrepare || !preparation->ops.empty()))
      addPrepareFunction(function, *preparation, argumentIndices, packed,
                         symbols.getSymbolTable(function->getParentOp()));
    SmallVector<RelayoutOp> added;
    for (func::CallOp call : *calls)
      if (RelayoutOp relayout = packCallOperands(call, *preparation, packed))
        added.push_back(relayout);
    replaceSourcesWithPacked(function, *preparation, packed);
    return added;
  }

  DenseMap<Value, int64_t> originalIndices;
};
} // namespace
