//===- Offsets.cpp - What every lowering of a matmul needs ----------------===//

#include "mxq/Codegen/Common/Offsets.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Runtime/Call.h"

using namespace mlir;
using namespace mxq;

enum { kIndex, kOffset, kPrevious, kFieldCount };

/// The first invalid entry of `offsets`, or else the last, with the one before.
static Exprs findInvalidOffset(Emitter &b, Value offsets, Expr rowCount) {
  auto visit = [&](Expr index, const Exprs &found) {
    Expr offset = isa<TensorType>(offsets.getType())
                      ? extractElement(b, offsets, index)
                      : b.emit<memref::LoadOp>(offsets, Value(index));
    Exprs next = {index, offset.convertSigned(b.getIndexType()),
                  found[kOffset]};
    Expr isValid =
        (found[kOffset] >= found[kPrevious]) & (found[kOffset] <= rowCount);
    for (auto [field, kept] : llvm::zip_equal(next, found))
      field = select(isValid, field, kept);
    return next;
  };
  return b.loop(0, b.getSizes(offsets).front(), 1,
                Exprs(kFieldCount, b.index(0)), visit);
}

static void requireValidOffset(CheckEmitter &b, const Exprs &found,
                               Expr rowCount) {
  b.require((found[kOffset] >= 0) & (found[kOffset] <= rowCount),
            "offsets must be from 0 to the number of rows of lhs, got "
            "offsets[{}] = {} for {} rows",
            {found[kIndex], found[kOffset], rowCount});
  b.require(found[kPrevious] <= found[kOffset],
            "offsets must not decrease, got offsets[{}] = {} after {}", found);
}

void mxq::checkOffsets(CheckEmitter &b, ContractOp op) {
  Expr rowCount = b.getSizes(op.getOutputs().front()).front();
  requireValidOffset(b, findInvalidOffset(b, op.getOffsets(), rowCount),
                     rowCount);
}

/// `findInvalidOffset` as a function, so that a model's layers stay free of
/// loops, which would slow their compilation.
static func::FuncOp createOffsetSearch(ModuleOp module, bool isGpu) {
  Emitter b(module.getLoc(), OpBuilder(module.getContext()));
  SymbolTable symbols(module);
  auto declare = [&](StringRef name, TypeRange inputs, TypeRange results) {
    auto function =
        func::FuncOp::create(b, name, b.getFunctionType(inputs, results));
    function.setPrivate();
    symbols.insert(function);
    return function;
  };
  Type index = b.getIndexType();
  Type offsets = MemRefType::get(
      kDynamic, b.getI32Type(),
      StridedLayoutAttr::get(b.getContext(), kDynamic, /*strides=*/1));
  func::FuncOp isSynchronous =
      isGpu ? declare(runtime::kIsSynchronousSymbol, {}, index) : nullptr;
  func::FuncOp search = declare("mxq.find_invalid_offset", {offsets, index},
                                SmallVector<Type>(kFieldCount, index));
  search.setNoInline(true);
  search->setAttr("llvm.linkage",
                  b.getAttr<LLVM::LinkageAttr>(LLVM::Linkage::Internal));

  b.setInsertionPointToStart(search.addEntryBlock());
  Value entries = search.getArgument(0);
  if (isGpu) {
    Expr canRead = b(func::CallOp::create(b, isSynchronous).getResult(0)) != 0;
    Value count = select(canRead, b.getSizes(entries).front(), 0);
    entries = memref::SubViewOp::create(
        b, entries, OpFoldResult(b.getIndexAttr(0)), OpFoldResult(count),
        OpFoldResult(b.getIndexAttr(1)));
  }
  func::ReturnOp::create(b, Emitter::unwrap(findInvalidOffset(
                                b, entries, b(search.getArgument(1)))));
  return search;
}

void mxq::checkAllOffsets(ModuleOp module, bool isGpu) {
  func::FuncOp search;
  module.walk([&](ContractOp op) {
    if (!op.getOffsets() || !op.hasPureBufferSemantics())
      return;
    if (!search)
      search = createOffsetSearch(module, isGpu);
    CheckEmitter b(op);
    Expr rowCount = b.getSizes(op.getOutputs().front()).front();
    Value offsets =
        b.emit<memref::CastOp>(search.getArgumentTypes()[0], op.getOffsets());
    auto call = func::CallOp::create(b, search, {offsets, rowCount});
    requireValidOffset(b, b.wrap(call.getResults()), rowCount);
  });
}
