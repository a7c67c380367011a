//===- Boundaries.cpp - The packed form of signatures and constants -------===//

#include "NarrowFloats.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mxq/Dialect/Transforms/Constants.h"
#include "mxq/Dialect/Transforms/Passes.h"
#include "mxq/Import/Common/ImportUtils.h"

using namespace mlir;
using namespace mxq;

/// Whether a value of `type` has several codes in some bytes. Within the
/// module, a dynamic row keeps a byte for each, so that it may have any length.
static bool isPacked(Type type, bool isExternal) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isNarrow(tensor) && tensor.getElementTypeBitWidth() < 8 &&
         tensor.getRank() > 0 &&
         (isExternal || tensor.getShape().back() != kDynamic);
}

static Type toPassedType(Type type, bool isExternal) {
  return isPacked(type, isExternal) ? getPackedType(type) : type;
}

static void packOperands(Operation *op, bool isExternal) {
  Emitter b(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Value codes = operand.get();
    if (!isPacked(codes.getType(), isExternal))
      continue;
    if (getLogicalShape(codes.getType()).back() == kDynamic)
      b.check(
          b.getSizes(codes).back() *
                  getElementTypeOrSelf(codes).getIntOrFloatBitWidth() % 8 ==
              0,
          "a dynamic last dimension of narrow floats must fill whole bytes");
    operand.set(PackCodesOp::create(b, getPackedType(codes.getType()), codes));
  }
}

static void unpackValues(ValueRange values, bool isExternal) {
  for (Value value : values) {
    Type type = value.getType();
    if (!isPacked(type, isExternal))
      continue;
    OpBuilder b(value.getContext());
    b.setInsertionPointAfterValue(value);
    value.setType(getPackedType(type));
    auto codes = UnpackCodesOp::create(b, value.getLoc(), type, value);
    value.replaceAllUsesExcept(codes, codes);
  }
}

static LogicalResult packSignature(func::FuncOp function,
                                   const SymbolUserMap &users) {
  bool isExternal = function.isPublic() || function.isDeclaration();
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (std::optional<Encoding> element =
            toEncoding(getElementTypeOrSelf(type)))
      function.setArgAttr(index, kElementAttrName,
                          StringAttr::get(type.getContext(), element->str()));
  auto convert = [&](TypeRange types) {
    return llvm::map_to_vector(
        types, [&](Type type) { return toPassedType(type, isExternal); });
  };
  FunctionType type = function.getFunctionType().clone(
      convert(function.getArgumentTypes()), convert(function.getResultTypes()));
  if (type == function.getFunctionType())
    return success();

  function.setType(type);
  unpackValues(function.getArguments(), isExternal);
  function.walk([&](func::ReturnOp op) { packOperands(op, isExternal); });
  for (Operation *user : users.getUsers(function)) {
    if (!isa<func::CallOp>(user))
      return user->emitOpError("cannot refer to a function that has tensors of "
                               "narrow floats in its signature");
    packOperands(user, isExternal);
    unpackValues(user->getResults(), isExternal);
  }
  return success();
}

/// A resource holds packed rows or, as a dense attribute does, a byte a code.
static LogicalResult packResource(arith::ConstantOp op) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  if (!resource || !isPacked(op.getType(), /*isExternal=*/true))
    return success();
  RankedTensorType packed = getPackedType(op.getType());
  int64_t size = llvm::size(resource.getData());
  if (size == packed.getNumElements()) {
    op.setValueAttr(
        DenseResourceElementsAttr::get(packed, resource.getRawHandle()));
    unpackValues(op.getResult(), /*isExternal=*/true);
  } else if (size != resource.getNumElements()) {
    return op.emitOpError("has a resource of ")
           << size << " bytes, and needs " << packed.getNumElements()
           << ", or one for each code";
  }
  return success();
}

LogicalResult mxq::packBoundaries(ModuleOp module) {
  SymbolTableCollection symbols;
  SymbolUserMap users(symbols, module);
  if (module
          .walk([&](func::FuncOp op) {
            return WalkResult(packSignature(op, users));
          })
          .wasInterrupted() ||
      module
          .walk(
              [](arith::ConstantOp op) { return WalkResult(packResource(op)); })
          .wasInterrupted())
    return failure();
  cleanUpImport(module);
  module.walk([](PackCodesOp op) {
    // Bytes that are used in place need no copy.
    std::optional<Array> bytes =
        isPacked(op.getInput().getType(), /*isExternal=*/true) ||
                op.getInput().getDefiningOp<linalg::TransposeOp>()
            ? evaluateConstant(op)
            : std::nullopt;
    if (!bytes)
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    op.replaceAllUsesWith(createConstant(b, *bytes, op.getType()));
  });
  cleanUpImport(module);
  return success();
}
