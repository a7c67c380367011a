//===- RuntimeCalls.cpp - Calling the runtime from a module ---------------===//

#include "RuntimeCalls.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mxq;

func::CallOp mxq::callRuntime(Emitter &b, SymbolTable &symbols, StringRef name,
                              ValueRange arguments, TypeRange results) {
  auto callee = symbols.lookup<func::FuncOp>(name);
  if (!callee) {
    callee = func::FuncOp::create(
        b.getLoc(), name, b.getFunctionType(arguments.getTypes(), results));
    callee.setPrivate();
    symbols.insert(callee);
  }
  return func::CallOp::create(b, callee, arguments);
}

SmallVector<Value> mxq::findCaptures(scf::ParallelOp loop) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(loop.getRegion(), used);
  used.remove_if([&](Value value) {
    if (!matchPattern(value, m_Constant()))
      return false;
    Operation *copy =
        OpBuilder::atBlockBegin(loop.getBody()).clone(*value.getDefiningOp());
    replaceAllUsesInRegionWith(value, copy->getResult(0), loop.getRegion());
    if (value.use_empty())
      value.getDefiningOp()->erase();
    return true;
  });
  return used.takeVector();
}

void mxq::moveBody(scf::ParallelOp loop, func::FuncOp function,
                   ArrayRef<Value> captures, ValueRange replacements) {
  for (auto [outside, inside] : llvm::zip_equal(captures, replacements))
    replaceAllUsesInRegionWith(outside, inside, loop.getRegion());
  Block &entry = function.front();
  loop.getBody()->getTerminator()->erase();
  entry.getOperations().splice(entry.end(), loop.getBody()->getOperations());
  auto end = OpBuilder::atBlockEnd(&entry);
  func::ReturnOp::create(end, loop.getLoc());
}
