//===- Tensors.cpp - Builtin tensors, one element at a time ---------------===//

#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Dialect/Transforms/CheckEmitter.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mxq/Codegen/Common/Codec.h"
#include "mxq/Dialect/IR/MxqOps.h"

using namespace mlir;
using namespace mxq;

using Index = ArrayRef<Expr>;

Exprs mxq::replaceLast(Index index, Expr last) {
  Exprs result(index);
  result.back() = last;
  return result;
}

Expr mxq::extractElement(Emitter &b, Value tensor, Index index) {
  auto op = tensor::ExtractOp::create(b, tensor, Emitter::unwrap(index));
  op->setDiscardableAttr(kInBoundsAttrName, b.getUnitAttr());
  return b(op);
}

Expr mxq::extractOrZero(Emitter &b, Value tensor, Index index) {
  Expr isInBounds = Expr(1).as(b, b.getI1Type());
  Exprs clamped;
  for (auto [coordinate, size] : llvm::zip_equal(index, b.getSizes(tensor))) {
    isInBounds = isInBounds & (coordinate < size);
    clamped.push_back(min(coordinate, size - 1));
  }
  Expr value = extractElement(b, tensor, clamped);
  return select(isInBounds, value.isFloat() ? widenFloat(value) : value, 0);
}

Value mxq::createEmpty(Emitter &b, Index sizes, Type element) {
  return tensor::EmptyOp::create(b, getAsOpFoldResult(Emitter::unwrap(sizes)),
                                 element);
}

Value mxq::fillWithZeros(Emitter &b, Value output) {
  Value zero = Expr(0).as(b, getElementTypeOrSelf(output));
  return linalg::FillOp::create(b, zero, output).getResult(0);
}

Value mxq::createGeneric(Emitter &b, ValueRange inputs,
                         ArrayRef<AffineMap> inputMaps, Value output,
                         int64_t reductionCount,
                         function_ref<Expr(Index, const Exprs &)> body) {
  int64_t rank = getRank(output);
  SmallVector<utils::IteratorType> loops(rank, utils::IteratorType::parallel);
  loops.append(reductionCount, utils::IteratorType::reduction);
  SmallVector<AffineMap> maps(inputMaps);
  maps.push_back(b.getMultiDimIdentityMap(loops.size()).getSliceMap(0, rank));

  auto buildBody = [&](OpBuilder &nested, Location, ValueRange elements) {
    b.emitInRegion(nested, [&] {
      Exprs index;
      for (size_t loop = 0; loop < loops.size(); ++loop)
        index.push_back(b(linalg::IndexOp::create(b, loop)));
      linalg::YieldOp::create(b, Value(body(index, b.wrap(elements))));
    });
  };
  return linalg::GenericOp::create(b, output.getType(), inputs, output, maps,
                                   loops, buildBody)
      .getResult(0);
}

Value mxq::generateTensor(Emitter &b, Value output,
                          function_ref<Expr(Index)> body) {
  return createGeneric(b, {}, {}, output, 0,
                       [&](Index index, const Exprs &) { return body(index); });
}

Value mxq::castToShape(Emitter &b, Value tensor, ShapeRef shape) {
  return b.emit<tensor::CastOp>(
      cast<RankedTensorType>(tensor.getType()).clone(shape), tensor);
}

Expr mxq::extractCode(Emitter &b, Value bytes, const Tiling &tiling, int bits,
                      Index index) {
  auto loadByte = [&](Expr bit) {
    return extractElement(b, bytes,
                          tiling.map<Expr>(replaceLast(index, bit / 8)))
        .convert(b.getI32Type());
  };
  Expr first = index.back() * bits;
  Expr window = loadByte(first);
  if (8 % bits != 0)
    window = window | loadByte(first + (bits - 1)) << 8;
  return (window >> (first % 8).convert(b.getI32Type())) & ((1 << bits) - 1);
}

Expr mxq::packByte(Emitter &b, Expr byte, int bits,
                   function_ref<Expr(Expr)> code) {
  // Line up every code that has a bit in this byte.
  Expr firstBit = byte * 8;
  Expr window = b.i32(0);
  for (int i = 0; i < 8 / bits + (8 % bits ? 2 : 0); ++i)
    window = window | code(firstBit / bits + i) << i * bits;
  return (window >> (firstBit % bits).convert(b.getI32Type()))
      .convert(b.getI8Type());
}
