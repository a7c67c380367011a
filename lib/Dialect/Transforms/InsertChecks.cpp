//===- InsertChecks.cpp - Run-time checks for upstream's ops --------------===//
//
// Upstream's runtime verification cannot put values in its messages, and has
// no check of a division.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mxq/Dialect/Transforms/CheckEmitter.h"
#include "mxq/Dialect/Transforms/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mxq {
#define GEN_PASS_DEF_INSERTCHECKSPASS
#include "mxq/Dialect/Transforms/Passes.h.inc"
} // namespace mxq

using namespace mlir;
using namespace mxq;

/// The sizes of each shaped value, in terms of what they were computed from.
/// A `tensor.dim` of a result would not do: canonicalization moves a later cast
/// into the producer, and then folds the check that should reject that cast.
using SizeMap = DenseMap<Value, SmallVector<Value, 4>>;

static bool isRanked(Value value) {
  return isa<RankedTensorType, MemRefType, VectorType>(value.getType());
}

namespace {
/// Checks one op, and records the sizes of its results.
class OpChecker : public CheckEmitter {
public:
  OpChecker(Operation *op, SizeMap &sizeMap)
      : CheckEmitter(op), op(op), sizeMap(sizeMap) {}

  void run() {
    llvm::TypeSwitch<Operation *>(op)
        .Case<linalg::LinalgOp, OffsetSizeAndStrideOpInterface,
              VectorTransferOpInterface, tensor::ConcatOp, tensor::PadOp,
              memref::ViewOp, scf::ForOp, math::IPowIOp>(
            [&](auto known) { checkOp(known); })
        .Case<tensor::CastOp, memref::CastOp>([&](auto) { checkCast(); })
        .Case<tensor::DimOp, memref::DimOp>([&](auto dim) { checkDim(dim); })
        .Case<tensor::EmptyOp, tensor::GenerateOp, tensor::SplatOp>(
            [&](auto) { checkCreation(isa<tensor::SplatOp>(op)); })
        .Case<tensor::ExpandShapeOp, memref::ExpandShapeOp>(
            [&](auto expand) { checkExpansion(expand); })
        .Case<tensor::ReshapeOp, memref::ReshapeOp>(
            [&](auto) { checkReshape(); })
        .Case<memref::CopyOp, bufferization::MaterializeInDestinationOp>(
            [&](auto) { checkCopy(); })
        .Case<tensor::ExtractOp, memref::LoadOp, memref::GenericAtomicRMWOp>(
            [&](auto access) {
              checkIndices(op->getOperand(0), access.getIndicesMutable());
            })
        .Case<tensor::InsertOp, memref::StoreOp, memref::AtomicRMWOp>(
            [&](auto access) {
              checkIndices(op->getOperand(1), access.getIndicesMutable());
            })
        .Case<vector::ExtractOp, vector::InsertOp>(
            [&](auto access) { checkDynamicIndices(access); })
        .Case<vector::LoadOp, vector::StoreOp>(
            [&](auto access) { checkVectorAccess(access); })
        .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto access) {
          checkLanes(access.getBase(), access.getIndices(), access.getMask(),
                     emit<vector::StepOp>(
                         access.getMaskVectorType().clone(getIndexType())));
        })
        .Case<vector::ExpandLoadOp, vector::CompressStoreOp>([&](auto access) {
          // It accesses one consecutive element for each lane that is set.
          Value lanes = emit<arith::ExtUIOp>(
              access.getMaskVectorType().clone(getI32Type()), access.getMask());
          Value count =
              emit<vector::ReductionOp>(vector::CombiningKind::ADD, lanes);
          Value step = emit<vector::StepOp>(
              access.getMaskVectorType().clone(getIndexType()));
          Expr isAccessed =
              flatten(step) < flatten(count).convertSigned(getIndexType());
          checkLanes(access.getBase(), access.getIndices(), isAccessed, step);
        })
        .Case<vector::GatherOp, vector::ScatterOp>([&](auto access) {
          checkLanes(access.getBase(), access.getOffsets(), access.getMask(),
                     access.getIndices());
        })
        .Case<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp, index::DivUOp,
              index::RemUOp, index::CeilDivUOp>([&](auto) { checkDivisor(); })
        .Case<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
              index::DivSOp, index::CeilDivSOp, index::FloorDivSOp>(
            [&](auto) { checkSignedDivision(); })
        .Case<arith::RemSIOp, index::RemSOp>(
            [&](auto) { checkSignedRemainder(); });

    if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(op))
      for (auto [result, init] :
           llvm::zip(op->getResults(), destinationStyle.getDpsInits()))
        if (isRanked(result))
          setSizes(result, getSizes(init));
    if (hasAsserts)
      op->setDiscardableAttr(kCheckedAttrName, getUnitAttr());
  }

private:
  //===--------------------------------------------------------------------===//
  // Sizes
  //===--------------------------------------------------------------------===//

  Exprs getSizes(Value shaped) {
    auto [entry, isNew] = sizeMap.try_emplace(shaped);
    if (isNew) {
      // Every later user of `shaped` shares them.
      InsertionGuard insertionGuard(*this);
      setInsertionPointAfterValue(shaped);
      entry->second = unwrap(Emitter::getSizes(shaped));
    }
    return wrap(entry->second);
  }

  /// Checks `sizes` against those that the type of `result` fixes.
  void setSizes(Value result, Exprs sizes) {
    for (auto [dim, size, known] :
         llvm::enumerate(sizes, cast<ShapedType>(result.getType()).getShape()))
      if (known != kDynamic) {
        requireSize("the result", dim, size, known);
        size = index(known);
      }
    sizeMap[result] = unwrap(sizes);
  }

  Exprs toIndices(ArrayRef<OpFoldResult> values) {
    return wrap(getValueOrCreateConstantIndexOp(*this, getLoc(), values));
  }

  void requireSize(const Twine &name, size_t dim, Expr actual, Expr expected) {
    require(actual == expected,
            "dimension " + Twine(dim) + " of " + name + " is {}, expected {}",
            {actual, expected});
  }

  void requireNonNegative(const Twine &name, size_t dim, Expr size) {
    if (!Value(size).getDefiningOp<ShapedDimOpInterface>())
      require(size >= 0,
              "dimension " + Twine(dim) + " has the negative " + name + " {}",
              size);
  }

  /// In f64, where a product cannot wrap.
  Expr multiplySizes(ArrayRef<Expr> sizes) {
    Expr result = Expr(1).as(*this, getF64Type());
    for (Expr size : sizes)
      result =
          result * size.convertSigned(getI64Type()).convertSigned(getF64Type());
    return result;
  }

  //===--------------------------------------------------------------------===//
  // Shapes
  //===--------------------------------------------------------------------===//

  using Interval = std::pair<Expr, Expr>;

  /// The minimum and maximum of `expr` over loops that are not empty.
  Interval evaluateInterval(AffineExpr expr, ArrayRef<Expr> loopSizes) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return {index(0), loopSizes[dim.getPosition()] - 1};
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      return {index(constant.getValue()), index(constant.getValue())};
    auto binary = cast<AffineBinaryOpExpr>(expr);
    auto [low, high] = evaluateInterval(binary.getLHS(), loopSizes);
    auto [rhsLow, rhs] = evaluateInterval(binary.getRHS(), loopSizes);
    switch (expr.getKind()) {
    case AffineExprKind::Add:
      return {low + rhsLow, high + rhs};
    case AffineExprKind::Mul:
      return {min(low * rhs, high * rhs), max(low * rhs, high * rhs)};
    case AffineExprKind::FloorDiv:
      return {emit<arith::FloorDivSIOp>(low, rhs),
              emit<arith::FloorDivSIOp>(high, rhs)};
    case AffineExprKind::CeilDiv:
      return {emit<arith::CeilDivSIOp>(low, rhs),
              emit<arith::CeilDivSIOp>(high, rhs)};
    default:
      return {index(0), select(low >= 0, min(high, rhs - 1), rhs - 1)};
    }
  }

  void checkOp(linalg::LinalgOp linalgOp) {
    // The verifier checks static shapes.
    if (!linalgOp.hasDynamicShape())
      return;
    auto forEachDim = [&](auto visit) {
      for (OpOperand &operand : op->getOpOperands())
        if (isa<RankedTensorType, MemRefType>(operand.get().getType()))
          for (const auto &[dim, expr, size] : llvm::enumerate(
                   linalgOp.getMatchingIndexingMap(&operand).getResults(),
                   getSizes(operand.get())))
            visit("operand " + std::to_string(operand.getOperandNumber()), dim,
                  expr, size);
    };
    Exprs loopSizes(linalgOp.getNumLoops(), 0);
    forEachDim([&](StringRef name, size_t dim, AffineExpr expr, Expr size) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (loop && loopSizes[loop.getPosition()].isLiteral())
        loopSizes[loop.getPosition()] = size;
      else if (loop)
        requireSize(name, dim, size, loopSizes[loop.getPosition()]);
    });
    forEachDim([&](StringRef name, size_t dim, AffineExpr expr, Expr size) {
      if (isa<AffineDimExpr>(expr))
        return;
      auto [low, high] = evaluateInterval(expr, loopSizes);
      Expr isValid = (low >= 0) & (high < size);
      for (Expr loopSize : loopSizes)
        isValid = isValid | (loopSize == 0);
      require(isValid,
              "dimension " + Twine(dim) + " of " + name +
                  " is {}, and is indexed from {} to {}",
              {size, low, high});
    });
  }

  void checkCast() {
    Value source = op->getOperand(0);
    Value result = op->getResult(0);
    if (!isRanked(result))
      return;
    if (isRanked(source))
      return setSizes(result, getSizes(source));
    bool isTensor = isa<TensorType>(source.getType());
    Expr rank =
        isTensor ? emit<tensor::RankOp>(source) : emit<memref::RankOp>(source);
    require(rank == getRank(result), "the rank is {}, expected {}",
            {rank, getRank(result)});
    setSizes(result, llvm::map_to_vector<4>(
                         llvm::seq(getRank(result)), [&](int64_t dim) {
                           return isTensor ? emit<tensor::DimOp>(source, dim)
                                           : emit<memref::DimOp>(source, dim);
                         }));
  }

  template <typename DimOp>
  void checkDim(DimOp dim) {
    if (!isRanked(dim.getSource()))
      return;
    std::optional<int64_t> known = dim.getConstantIndex();
    if (!known || *known < 0 || *known >= getRank(dim.getSource()))
      return checkIndex(dim.getIndexMutable(), "the shape",
                        index(getRank(dim.getSource())));
    if (auto found = sizeMap.find(dim.getSource());
        found != sizeMap.end() && found->second[*known] != dim.getResult())
      dim.getResult().replaceAllUsesWith(found->second[*known]);
  }

  /// The dynamic sizes are the operands from `firstSize` on.
  void checkCreation(size_t firstSize) {
    Value result = op->getResult(0);
    Exprs sizes = toIndices(
        getMixedValues(getLogicalShape(result.getType()),
                       op->getOperands().drop_front(firstSize), *this));
    for (auto [dim, size] : llvm::enumerate(sizes))
      requireNonNegative("size", dim, size);
    setSizes(result, sizes);
  }

  template <typename ExpandShapeOp>
  void checkExpansion(ExpandShapeOp expand) {
    Exprs sizes = toIndices(expand.getMixedOutputShape());
    for (auto [dim, size] : llvm::enumerate(sizes))
      requireNonNegative("size", dim, size);
    for (auto [dim, group, size] : llvm::enumerate(
             expand.getReassociationIndices(), getSizes(expand.getSrc()))) {
      auto factors = ArrayRef(sizes).slice(group.front(), group.size());
      require(multiplySizes(factors) == multiplySizes(size),
              "dimension " + Twine(dim) +
                  " is {}, and is expanded into sizes whose product is {}",
              {size, product(factors)});
    }
    setSizes(expand.getResult(), sizes);
  }

  void checkReshape() {
    Value source = op->getOperand(0);
    Value shape = op->getOperand(1);
    Value result = op->getResult(0);
    if (!isRanked(source) || !isRanked(result))
      return;
    Exprs sizes;
    for (int64_t dim : llvm::seq(getRank(result))) {
      Value coordinate = index(dim);
      Expr size = isa<TensorType>(shape.getType())
                      ? emit<tensor::ExtractOp>(shape, coordinate)
                      : emit<memref::LoadOp>(shape, coordinate);
      sizes.push_back(size.convertSigned(getIndexType()));
      requireNonNegative("size", dim, sizes.back());
    }
    require(multiplySizes(sizes) == multiplySizes(getSizes(source)),
            "the shape has {} elements, expected {}",
            {product(sizes), product(getSizes(source))});
    setSizes(result, sizes);
  }

  void checkCopy() {
    if (isRanked(op->getOperand(0)) && isRanked(op->getOperand(1)))
      for (const auto &[dim, source, destination] : llvm::enumerate(
               getSizes(op->getOperand(0)), getSizes(op->getOperand(1))))
        requireSize("the source", dim, source, destination);
  }

  void checkOp(tensor::ConcatOp concat) {
    Exprs sizes = getSizes(concat.getInputs().front());
    for (auto [number, input] :
         llvm::drop_begin(llvm::enumerate(concat.getInputs())))
      for (auto [dim, size] : llvm::enumerate(getSizes(input))) {
        if (dim == concat.getDim())
          sizes[dim] = sizes[dim] + size;
        else
          requireSize("operand " + Twine(number), dim, size, sizes[dim]);
      }
    setSizes(concat.getResult(), sizes);
  }

  void checkOp(tensor::PadOp pad) {
    Exprs sizes = getSizes(pad.getSource());
    for (const Exprs &padding :
         {toIndices(pad.getMixedLowPad()), toIndices(pad.getMixedHighPad())})
      for (auto [dim, size, amount] : llvm::enumerate(sizes, padding)) {
        require((amount >= 0) & (amount <= kMaxElements),
                "the padding of dimension " + Twine(dim) +
                    " is {}, expected 0 to 2^48",
                amount);
        size = size + amount;
      }
    setSizes(pad.getResult(), sizes);
  }

  void checkOp(memref::ViewOp view) {
    MemRefType type = view.getType();
    Exprs sizes =
        toIndices(getMixedValues(type.getShape(), view.getSizes(), *this));
    for (auto [dim, size] : llvm::enumerate(sizes))
      requireNonNegative("size", dim, size);
    sizes.push_back(index(DataLayout::closest(op)
                              .getTypeSize(type.getElementType())
                              .getFixedValue()));
    Expr shift = (*this)(view.getByteShift());
    Expr capacity = getSizes(view.getSource()).front();
    require((shift >= 0) &
                (multiplySizes(sizes) <= multiplySizes(capacity - shift)),
            "{} bytes at offset {} are out of bounds for {} bytes",
            {product(sizes), shift, capacity});
  }

  //===--------------------------------------------------------------------===//
  // Slices and indices
  //===--------------------------------------------------------------------===//

  void requireSlice(size_t dim, Expr offset, Expr size, Expr stride,
                    Expr extent) {
    // Dividing the distance to the edge cannot overflow, as multiplying can.
    Expr distance = select(stride < 0, offset, extent - 1 - offset);
    Expr step = max(max(stride, 0 - stride), 1);
    Expr isInside = (size > 0) & (offset >= 0) & (offset < extent) &
                    ((stride == 0) | (size - 1 <= distance / step));
    require(
        (size == 0) | isInside,
        "offset {}, size {} and stride {} are out of bounds for dimension " +
            Twine(dim) + " of size {}",
        {offset, size, stride, extent});
  }

  void checkOp(OffsetSizeAndStrideOpInterface slice) {
    bool isInsertion =
        isa<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(op);
    if (!isInsertion && !isa<tensor::ExtractSliceOp, memref::SubViewOp>(op))
      return;
    // Nothing else may be in the terminator of an `scf.forall`.
    if (isa<tensor::ParallelInsertSliceOp>(op))
      setInsertionPoint(op->getParentOp());
    Exprs sizes = toIndices(slice.getMixedSizes());
    for (const auto &[dim, offset, size, stride, extent] :
         llvm::enumerate(toIndices(slice.getMixedOffsets()), sizes,
                         toIndices(slice.getMixedStrides()),
                         getSizes(op->getOperand(isInsertion))))
      requireSlice(dim, offset, size, stride, extent);

    // Only static sizes of 1 may be dropped, so the dynamic ones pair up.
    Value part = isInsertion ? op->getOperand(0) : op->getResult(0);
    Exprs partSizes = toIndices(getMixedValues(getLogicalShape(part.getType()),
                                               slice.getSizes(), *this));
    if (!isInsertion)
      return setSizes(part, partSizes);
    for (const auto &[dim, actual, expected] :
         llvm::enumerate(getSizes(part), partSizes))
      requireSize("the source", dim, actual, expected);
  }

  /// In a kernel, a check keeps the loop from being vectorized or fused.
  bool isProvedInBounds(Value coordinate, Value size) {
    using Bounds = ValueBoundsConstraintSet;
    return op->getParentOfType<linalg::LinalgOp>() &&
           Bounds::compare(coordinate, Bounds::GE,
                           OpFoldResult(getIndexAttr(0))) &&
           Bounds::compare(coordinate, Bounds::LT, size);
  }

  void checkIndex(OpOperand &operand, const Twine &name, Expr size) {
    Expr coordinate = (*this)(operand.get());
    if (!isProvedInBounds(coordinate, size))
      guard(operand,
            emit<arith::CmpIOp>(arith::CmpIPredicate::ult, coordinate, size),
            "index {} is out of bounds for " + name + " of size {}",
            {coordinate, size});
  }

  void checkIndices(Value shaped, const MutableOperandRange &indices) {
    if (!op->hasAttr(kInBoundsAttrName))
      for (auto [dim, size] : llvm::enumerate(getSizes(shaped)))
        checkIndex(indices[dim], "dimension " + Twine(dim), size);
  }

  template <typename Op>
  void checkDynamicIndices(Op access) {
    Value vector = op->getOperand(isa<vector::InsertOp>(op));
    unsigned next = 0;
    for (auto [dim, coordinate] : llvm::enumerate(access.getStaticPosition()))
      if (coordinate == kDynamic)
        checkIndex(access.getDynamicPositionMutable()[next++],
                   "dimension " + Twine(dim), getSizes(vector)[dim]);
  }

  template <typename Op>
  void checkVectorAccess(Op access) {
    Shape counts(access.getIndices().size(), 1);
    if (!isa<VectorType>(access.getMemRefType().getElementType()))
      llvm::copy(llvm::reverse(access.getVectorType().getShape()),
                 counts.rbegin());
    for (const auto &[dim, offset, count, extent] : llvm::enumerate(
             wrap(access.getIndices()), counts, getSizes(access.getBase())))
      requireSlice(dim, offset, index(count), index(1), extent);
  }

  void checkOp(VectorTransferOpInterface transfer) {
    auto mask = dyn_cast<vector::MaskOp>(op->getParentOp());
    if (mask)
      setInsertionPoint(mask);
    Exprs offsets = wrap(transfer.getIndices());
    Exprs counts(offsets.size(), index(1));
    for (auto [vectorDim, expr] :
         llvm::enumerate(transfer.getPermutationMap().getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (!dim)
        continue;
      // The op masks the elements past the end, but none before the start.
      counts[dim.getPosition()] =
          transfer.isDimInBounds(vectorDim) && !mask && !transfer.getMask()
              ? index(transfer.getVectorType().getDimSize(vectorDim))
              : select(offsets[dim.getPosition()] < 0, index(1), 0);
    }
    for (const auto &[dim, offset, count, extent] :
         llvm::enumerate(offsets, counts, getSizes(transfer.getBase())))
      requireSlice(dim, offset, count, index(1), extent);
  }

  /// The active lanes access `indices`, plus `laneOffsets` in memory order.
  void checkLanes(Value base, ValueRange indices, Value mask,
                  Value laneOffsets) {
    Exprs sizes = getSizes(base);
    Expr start = index(0);
    for (auto [coordinate, size] : llvm::zip_equal(wrap(indices), sizes))
      start = start * size + coordinate;
    Expr lanes =
        select(flatten(mask),
               flatten(laneOffsets).convertSigned(getIndexType()) + start, -1);
    Expr isOutside = flatten(mask) & ((lanes < 0) | (lanes >= product(sizes)));
    require(reduceOr(isOutside) == 0,
            "a lane from element {} on is out of bounds for {} elements",
            {start, product(sizes)});
  }

  //===--------------------------------------------------------------------===//
  // Integers
  //===--------------------------------------------------------------------===//

  /// A scalar, or a vector of rank 1.
  Expr flatten(Value value) {
    auto type = dyn_cast<VectorType>(value.getType());
    return type ? emit<vector::ShapeCastOp>(
                      VectorType::get(type.getNumElements(),
                                      type.getElementType()),
                      value)
                : (*this)(value);
  }

  /// Fails if any lane of `isInvalid` holds.
  void guardSecondOperand(Expr isInvalid, StringRef message) {
    if (!matchPattern(Value(isInvalid), m_Zero()))
      guard(op->getOpOperand(1), reduceOr(isInvalid) == 0, message);
  }

  void checkDivisor() {
    guardSecondOperand(flatten(op->getOperand(1)) == 0,
                       "integer division by zero");
  }

  void checkSignedDivision() {
    Expr dividend = flatten(op->getOperand(0));
    Expr divisor = flatten(op->getOperand(1));
    // The minimum is the one nonzero value that is its own negation.
    Expr isMinimum = (dividend != 0) & (dividend == 0 - dividend);
    checkDivisor();
    if (!matchPattern(Value(divisor == -1), m_Zero()))
      guardSecondOperand(isMinimum & (divisor == -1),
                         "the minimum integer divided by -1 overflows");
  }

  /// x86 traps on the minimum modulo -1. Modulo 1, it is 0 as well.
  void checkSignedRemainder() {
    Value divisor = op->getOperand(1);
    Expr safe = select(flatten(divisor) == -1, 1, flatten(divisor));
    op->setOperand(1, safe.lanes()
                          ? emit<vector::ShapeCastOp>(divisor.getType(), safe)
                          : safe);
    checkDivisor();
  }

  void checkOp(math::IPowIOp power) {
    guardSecondOperand((flatten(power.getLhs()) == 0) &
                           (flatten(power.getRhs()) < 0),
                       "integer division by zero: 0 has a negative exponent");
  }

  void checkOp(scf::ForOp loop) {
    Expr step = (*this)(loop.getStep());
    require(loop.getUnsignedCmp() ? step != 0 : step > 0,
            "the step is {}, expected a positive one", step);
  }

  Operation *op;
  SizeMap &sizeMap;
};

struct InsertChecksPass : mxq::impl::InsertChecksPassBase<InsertChecksPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation()->walk<WalkOrder::PreOrder>(
        [&](Operation *op) { ops.push_back(op); });
    SizeMap sizeMap;
    for (Operation *op : llvm::drop_begin(ops))
      OpChecker(op, sizeMap).run();
  }
};
} // namespace

void mxq::insertChecks(Operation *op) {
  SizeMap sizeMap;
  OpChecker(op, sizeMap).run();
}
