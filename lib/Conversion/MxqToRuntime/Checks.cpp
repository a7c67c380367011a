//===- Checks.cpp - Hands failed checks to the runtime --------------------===//

#include "Checks.h"
#include "RuntimeCalls.h"
#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mxq/Conversion/Passes.h"
#include "mxq/Dialect/IR/MxqOps.h"
#include "mxq/Dialect/Transforms/CheckEmitter.h"
#include "mxq/Runtime/Call.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;
using namespace mxq;
using runtime::Failure;

Value CheckLowering::getMessage(Emitter &b, StringRef text) {
  StringAttr &symbol = messageSymbols[text];
  if (!symbol) {
    ImplicitLocOpBuilder detached(b.getLoc(), b.getContext());
    symbol = symbols.insert(LLVM::GlobalOp::create(
        detached, LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private,
        "mxq.message" + std::to_string(messageSymbols.size()),
        b.getStringAttr(text.str() + '\0')));
  }
  return LLVM::AddressOfOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                   symbol.getValue());
}

namespace {
/// An `mxq.assert` or a `cf.assert`.
struct Check {
  Value getCondition() const { return op->getOperand(0); }

  /// Replaces any result with the operand that it guards.
  void erase() const {
    op->replaceAllUsesWith(op->getOperands().take_back(op->getNumResults()));
    op->erase();
  }

  Operation *op;
  StringRef message;
  size_t valueCount;
};
} // namespace

static SmallVector<Check> findChecks(Operation *root) {
  SmallVector<Check> checks;
  root->walk([&](Operation *op) {
    if (auto plain = dyn_cast<cf::AssertOp>(op))
      checks.push_back({op, plain.getMsg(), 0});
    else if (auto detailed = dyn_cast<AssertOp>(op))
      checks.push_back(
          {op, detailed.getMessage(), detailed.getValues().size()});
  });
  return checks;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static SmallVector<StringRef> recordFailures(func::FuncOp kernel,
                                             ArrayRef<Check> checks) {
  Emitter b(kernel);
  Type i64 = b.getI64Type();
  Block &entry = kernel.front();
  unsigned firstMessage = entry.getNumArguments();
  SmallVector<Type> types(checks.size(), i64);
  types.push_back(b.getType<LLVM::LLVMPointerType>());
  for (Type type : types)
    (void)kernel.insertArgument(entry.getNumArguments(), type, {}, b.getLoc());
  Expr record = b(entry.getArguments().back());
  for (const auto &[number, check] : llvm::enumerate(checks)) {
    Value message = entry.getArgument(firstMessage + number);
    b.setInsertionPoint(check.op);
    auto storeValues = [&] {
      for (size_t i = 0; i < check.valueCount; ++i)
        LLVM::StoreOp::create(
            b, b(check.op->getOperand(1 + i)).convertSigned(i64),
            record + (offsetof(Failure, values) + i * sizeof(int64_t)));
    };
    b.ifThen(b(check.getCondition()) == 0, [&] {
      b.ifThen(b.emit<LLVM::PtrToIntOp>(i64, record) == 0,
               [&] { LLVM::Trap::create(b); });
      Value exchange = LLVM::AtomicCmpXchgOp::create(
          b, record, Expr(0).as(b, i64), message,
          LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic);
      b.ifThen(b.emit<LLVM::ExtractValueOp>(exchange, 1), storeValues);
    });
  }
  return llvm::map_to_vector(checks,
                             [](const Check &check) { return check.message; });
}

FailureOr<SmallVector<StringRef>>
CheckLowering::lowerKernelChecks(func::FuncOp kernel) {
  SmallVector<Check> checks = findChecks(kernel);
  if (checks.empty())
    return SmallVector<StringRef>();
  SmallVector<StringRef> messages = recordFailures(kernel, checks);
  if (failed(expandControlFlow(kernel)))
    return failure();

  ImplicitLocOpBuilder b(kernel.getLoc(), kernel.getContext());
  Block *exit = b.createBlock(&kernel.getBody(), kernel.getBody().end());
  func::ReturnOp::create(b);
  for (const Check &check : findChecks(kernel)) {
    Block *before = check.op->getBlock();
    Block *after = before->splitBlock(check.op);
    b.setInsertionPointToEnd(before);
    cf::CondBranchOp::create(b, check.getCondition(), after, exit);
    check.erase();
  }
  return messages;
}

//===----------------------------------------------------------------------===//
// The host
//===----------------------------------------------------------------------===//

/// A count of bytes that wrapped would allocate too few. In f64 it cannot.
static void checkSize(memref::AllocOp alloc) {
  CheckEmitter b(alloc);
  Expr count = Expr(1).as(b, b.getF64Type());
  Expr isValid = Expr(1).as(b, b.getI1Type());
  for (Value size :
       getValueOrCreateConstantIndexOp(b, b.getLoc(), alloc.getMixedSizes())) {
    isValid = isValid & (b(size) >= 0);
    count = count *
            b(size).convertSigned(b.getI64Type()).convertSigned(count.type());
  }
  b.require(
      isValid & (count <= kMaxElements),
      "a tensor has a negative size, or is above the limit of 2^48 elements");
}

/// Once for each shape, since a model's layers repeat a few.
static void checkSizes(Block *block) {
  DenseMap<Type, SmallVector<SmallVector<Value>>> checked;
  for (auto alloc : llvm::to_vector(block->getOps<memref::AllocOp>())) {
    SmallVector<Value> sizes = alloc.getDynamicSizes();
    if (llvm::is_contained(checked[alloc.getType()], sizes))
      continue;
    checked[alloc.getType()].push_back(sizes);
    checkSize(alloc);
  }
}

void CheckLowering::checkRecursion(ModuleOp module) {
  const CallGraph graph(module);
  for (auto cycle = llvm::scc_begin(&graph); !cycle.isAtEnd(); ++cycle) {
    if (!cycle.hasCycle())
      continue;
    for (const CallGraphNode *node : *cycle) {
      Region &body = *node->getCallableRegion();
      Emitter b(&body.front().front());
      callRuntime(b, symbols, runtime::kCheckStackSymbol,
                  getMessage(b, describeOp(body.getParentOp()) +
                                    ": recursion has exhausted the stack"));
    }
  }
}

void CheckLowering::lowerHostChecks(ModuleOp module) {
  module.walk(checkSizes);
  checkRecursion(module);
  // A model's layers repeat their conditions.
  DenseSet<std::pair<Block *, Value>> checked;
  for (const Check &check : findChecks(module)) {
    Emitter b(check.op);
    auto fail = [&] {
      SmallVector<Value> arguments = {getMessage(b, check.message)};
      if (check.valueCount == 0) {
        callRuntime(b, symbols, runtime::kFailSymbol, arguments);
        return;
      }
      llvm::append_range(arguments,
                         check.op->getOperands().slice(1, check.valueCount));
      arguments.resize(1 + runtime::kMaxMessageValues, arguments.back());
      callRuntime(b, symbols, runtime::kFailWithValuesSymbol, arguments);
    };
    if (checked.insert({check.op->getBlock(), check.getCondition()}).second)
      b.ifThen(b(check.getCondition()) == 0, fail);
    check.erase();
  }
}
