//===- VectorOps.cpp - Verifiers of the ops of CPU kernels ----------------===//

#include "mxq/Dialect/IR/MxqOps.h"

#include <climits>

using namespace mlir;
using namespace mxq;

llvm::Expected<Encoding> VectorDecodeOp::parseEncoding() {
  llvm::Expected<Encoding> scale = Encoding::parseScale(getEncoding());
  if (scale)
    return scale;
  llvm::consumeError(scale.takeError());
  return Encoding::parseElement(getEncoding());
}

LogicalResult VectorDecodeOp::verify() {
  if (llvm::errorToBool(parseEncoding().takeError()))
    return emitOpError() << "encoding is '" << getEncoding()
                         << "', expected the name of an element or a scale";
  if (getPrescale().getExactLog2() == INT_MIN)
    return emitOpError() << "prescale is " << getPrescale().convertToFloat()
                         << ", expected a positive power of two";
  return success();
}

LogicalResult VectorEncodeOp::verify() {
  return report(*this, Encoding::parseElement(getEncoding()).takeError());
}

LogicalResult VectorUnpackOp::verify() {
  if (getBits() < 1 || getBits() > 8)
    return emitOpError() << "bits is " << getBitsAttr().getInt()
                         << ", expected 1 to 8";
  return success();
}

LogicalResult VectorLookupOp::verify() {
  auto table = dyn_cast<DenseElementsAttr>(getTable());
  if (!table || table.getType().getRank() != 1)
    return emitOpError("table must be a dense attribute of rank 1");
  if (table.size() < 2 || table.size() > 128 ||
      !llvm::isPowerOf2_64(table.size()))
    return emitOpError() << "table has " << table.size()
                         << " entries, expected a power of two from 2 to 128";
  if (table.getElementType() != getType().getElementType())
    return emitOpError() << "table has elements of type "
                         << table.getElementType() << ", expected "
                         << getType().getElementType();
  unsigned indexBits = getIndices().getType().getElementTypeBitWidth();
  if (indexBits != getType().getElementTypeBitWidth())
    return emitOpError() << "indices have " << indexBits << " bits, expected "
                         << getType().getElementTypeBitWidth();
  return success();
}

namespace {
struct DotSignature {
  Type operandElement;
  Type accElement;
  SmallVector<int64_t, 2> registerBits;
};
} // namespace

static DotSignature getDotSignature(Builder b, DotInstruction instruction) {
  switch (instruction) {
  case DotInstruction::Pmaddubsw:
    return {b.getI8Type(), b.getI16Type(), {256, 512}};
  case DotInstruction::Pmaddwd:
    return {b.getI16Type(), b.getI32Type(), {256, 512}};
  case DotInstruction::Vpdpbusd:
    return {b.getI8Type(), b.getI32Type(), {256, 512}};
  case DotInstruction::Vdpbf16ps:
    return {b.getBF16Type(), b.getF32Type(), {256, 512}};
  case DotInstruction::Sdot:
  case DotInstruction::Smmla:
    return {b.getI8Type(), b.getI32Type(), {128}};
  }
  llvm_unreachable("every instruction is handled");
}

LogicalResult VectorDotOp::verify() {
  StringRef name = stringifyDotInstruction(getInstruction());
  DotSignature expected =
      getDotSignature(Builder(getContext()), getInstruction());
  VectorType lhs = getLhs().getType();
  VectorType acc = getType();
  if (lhs.getElementType() != expected.operandElement ||
      acc.getElementType() != expected.accElement)
    return emitOpError() << name << " accumulates " << expected.operandElement
                         << " into " << expected.accElement << ", got "
                         << lhs.getElementType() << " into "
                         << acc.getElementType();
  int64_t lhsBits = lhs.getNumElements() * lhs.getElementTypeBitWidth();
  int64_t accBits = acc.getNumElements() * acc.getElementTypeBitWidth();
  if (lhsBits != accBits)
    return emitOpError() << "lhs has " << lhsBits << " bits, but acc has "
                         << accBits;
  if (llvm::is_contained(expected.registerBits, accBits))
    return success();
  InFlightDiagnostic error = emitOpError() << "operands of " << name << " have "
                                           << accBits << " bits, expected ";
  llvm::interleave(expected.registerBits, error, " or ");
  return error;
}
