//===- LoopNest.cpp - Indices in mixed radix ------------------------------===//

#include "LoopNest.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mxq/Codegen/Common/Tensors.h"
#include "mxq/Dialect/IR/MxqOps.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::importer;

LoopNest::LoopNest(linalg::LinalgOp op) {
  for (auto [extent, kind] :
       llvm::zip_equal(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    root.push_back(
        extent == 1 ? IndexFactors()
                    : IndexFactors{addIndexFactor(
                          {extent, kind == utils::IteratorType::reduction})});
}

IndexFactorId LoopNest::addIndexFactor(IndexFactorInfo info) {
  factorInfos.push_back(std::move(info));
  return factorInfos.size() - 1;
}

IndexFactors LoopNest::resolve(ArrayRef<IndexFactorId> indexFactors) const {
  IndexFactors result;
  for (IndexFactorId indexFactor : indexFactors)
    result.append(factorInfos[indexFactor].indexFactors.empty()
                      ? IndexFactors{indexFactor}
                      : resolve(factorInfos[indexFactor].indexFactors));
  return result;
}

IndexFactors LoopNest::flatten(ArrayRef<IndexFactors> index) const {
  IndexFactors result;
  for (const IndexFactors &coordinate : index)
    result.append(resolve(coordinate));
  return result;
}

int64_t LoopNest::getExtent(ArrayRef<IndexFactorId> indexFactors) const {
  // The leading index factors of a ragged loop stop short of their product.
  IndexFactors leading = resolve(indexFactors);
  for (const IndexFactorInfo &indexFactor : factorInfos) {
    IndexFactors all = resolve(indexFactor.indexFactors);
    if (leading.size() > 1 && indexFactor.extent != kDynamic &&
        ArrayRef(all).take_front(leading.size()) == ArrayRef(leading))
      return llvm::divideCeilSigned(
          indexFactor.extent,
          getExtent(ArrayRef(all).drop_front(leading.size())));
  }
  int64_t product = 1;
  for (IndexFactorId indexFactor : indexFactors) {
    if (factorInfos[indexFactor].extent == kDynamic)
      return kDynamic;
    product *= factorInfos[indexFactor].extent;
  }
  return product;
}

//===----------------------------------------------------------------------===//
// Following a program's indices
//===----------------------------------------------------------------------===//

std::optional<std::pair<IndexFactors, IndexFactors>>
LoopNest::divide(const IndexFactors &coordinate, int64_t divisor,
                 bool isExact) {
  IndexFactors quotient = resolve(coordinate);
  IndexFactors remainder;
  while (divisor > 1 && !quotient.empty()) {
    IndexFactorId last = quotient.pop_back_val();
    IndexFactorInfo info = factorInfos[last];
    if (info.extent > 0 && divisor % info.extent == 0) {
      remainder.insert(remainder.begin(), last);
      divisor /= info.extent;
      continue;
    }
    bool isWhole = info.extent > 0 && info.extent % divisor == 0;
    if (!isWhole && (!quotient.empty() ||
                     (info.extent != kDynamic && info.extent < divisor)))
      return std::nullopt;
    int64_t outer = info.extent == kDynamic
                        ? kDynamic
                        : llvm::divideCeilSigned(info.extent, divisor);
    quotient.push_back(addIndexFactor(
        {outer, info.isReduction, info.isRagged || (!isWhole && !isExact)}));
    remainder.insert(
        remainder.begin(),
        addIndexFactor({std::exchange(divisor, 1), info.isReduction}));
    factorInfos[last].indexFactors = {quotient.back(), remainder.front()};
  }
  return divisor == 1 ? std::optional(std::pair(quotient, remainder))
                      : std::nullopt;
}

/// A dimension with two dynamic index factors could not be taken apart again.
std::optional<IndexFactors>
LoopNest::concatenate(ArrayRef<IndexFactors> parts) const {
  IndexFactors indexFactors = flatten(parts);
  if (llvm::count_if(indexFactors, [&](IndexFactorId indexFactor) {
        return factorInfos[indexFactor].extent == kDynamic;
      }) > 1)
    return std::nullopt;
  return indexFactors;
}

std::optional<IndexFactors> LoopNest::evaluate(AffineExpr expr,
                                               const Index &coordinate) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return coordinate[dim.getPosition()];
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr == 0 ? std::optional(IndexFactors()) : std::nullopt;

  if (binary.getKind() == AffineExprKind::Add) {
    for (auto [high, low] : {std::pair(binary.getLHS(), binary.getRHS()),
                             std::pair(binary.getRHS(), binary.getLHS())}) {
      auto scaled = dyn_cast<AffineBinaryOpExpr>(high);
      if (!scaled || scaled.getKind() != AffineExprKind::Mul)
        continue;
      std::optional<IndexFactors> outer = evaluate(scaled.getLHS(), coordinate);
      std::optional<IndexFactors> inner = evaluate(low, coordinate);
      if (outer && inner && scaled.getRHS() == getExtent(*inner))
        return concatenate({*outer, *inner});
    }
    return std::nullopt;
  }
  auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  bool isQuotient = binary.getKind() == AffineExprKind::FloorDiv;
  std::optional<IndexFactors> whole = evaluate(binary.getLHS(), coordinate);
  if (!divisor || !whole ||
      (!isQuotient && binary.getKind() != AffineExprKind::Mod))
    return std::nullopt;
  auto division = divide(*whole, divisor.getValue(), /*isExact=*/false);
  if (!division)
    return std::nullopt;
  return isQuotient ? division->first : division->second;
}

std::optional<Index> LoopNest::apply(AffineMap map, const Index &coordinate) {
  Index index;
  for (AffineExpr expr : map.getResults()) {
    std::optional<IndexFactors> indexFactors = evaluate(expr, coordinate);
    if (!indexFactors)
      return std::nullopt;
    index.push_back(*indexFactors);
  }
  return index;
}

std::optional<Access> LoopNest::readSourceOfView(const Access &access) {
  Operation *view = access.tensor.getDefiningOp();
  if (!isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                       tensor::CollapseShapeOp>(view) ||
      !isa<RankedTensorType>(view->getOperand(0).getType()))
    return std::nullopt;
  Access source{view->getOperand(0), access.index, access.element};
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(view)) {
    source.index.clear();
    for (const ReassociationIndices &group : expand.getReassociationIndices()) {
      std::optional<IndexFactors> indexFactors = concatenate(
          ArrayRef(access.index).slice(group.front(), group.size()));
      if (!indexFactors)
        return std::nullopt;
      source.index.push_back(*indexFactors);
    }
  } else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(view)) {
    ShapeRef shape = collapse.getSrcType().getShape();
    source.index.assign(shape.size(), {});
    for (auto [group, coordinate] :
         llvm::zip_equal(collapse.getReassociationIndices(), access.index)) {
      IndexFactors &rest = source.index[group.front()] = coordinate;
      for (int64_t dim : llvm::reverse(llvm::drop_begin(group))) {
        auto division = divide(rest, shape[dim], /*isExact=*/true);
        if (!division)
          return std::nullopt;
        std::tie(rest, source.index[dim]) = *division;
      }
    }
  }
  return source;
}

bool LoopNest::coversTensor(const Access &access) const {
  IndexFactors indexFactors = flatten(access.index);
  if (DenseSet<IndexFactorId>(llvm::from_range, indexFactors).size() !=
      indexFactors.size())
    return false;
  return access.index.empty() ||
         llvm::all_of(llvm::zip_equal(access.index,
                                      getLogicalShape(access.tensor.getType())),
                      [&](auto each) {
                        auto [coordinate, size] = each;
                        return coordinate.empty()
                                   ? size == 1
                                   : areCompatible(getExtent(coordinate), size);
                      });
}

//===----------------------------------------------------------------------===//
// Arranging a tensor
//===----------------------------------------------------------------------===//

static Index dropUnits(Index index) {
  llvm::erase(index, IndexFactors());
  return index;
}

/// Which dimensions of `fine` make up each of `coarse`, which has no units.
static SmallVector<ReassociationIndices> getReassociation(const Index &fine,
                                                          const Index &coarse) {
  SmallVector<ReassociationIndices> groups(coarse.size());
  size_t current = 0;
  for (size_t dim = 0; dim < fine.size() && !coarse.empty(); ++dim) {
    if (!fine[dim].empty() &&
        !llvm::is_contained(coarse[current], fine[dim].front()))
      ++current;
    groups[current].push_back(static_cast<int64_t>(dim));
  }
  return groups;
}

static Value emitCollapse(Emitter &b, Value tensor, const Index &fine,
                          const Index &coarse) {
  return fine == coarse ? tensor
                        : tensor::CollapseShapeOp::create(
                              b, tensor, getReassociation(fine, coarse));
}

Value LoopNest::emitExpand(
    Emitter &b, Value tensor, const Index &coarse, const Index &fine,
    function_ref<Expr(const IndexFactors &)> getSize) const {
  if (fine == coarse)
    return tensor;
  Shape shape(llvm::map_range(fine, [&](const IndexFactors &indexFactors) {
    return getExtent(indexFactors);
  }));
  SmallVector<OpFoldResult> sizes =
      getAsIndexOpFoldResult(b.getContext(), shape);
  SmallVector<ReassociationIndices> groups = getReassociation(fine, coarse);
  for (auto [dims, whole] : llvm::zip_equal(groups, b.getSizes(tensor))) {
    Shape known(ShapeRef(shape).slice(dims.front(), dims.size()));
    llvm::erase(known, kDynamic);
    for (int64_t dim : dims)
      if (shape[dim] == kDynamic)
        sizes[dim] =
            Value(known.size() + 1 == dims.size() ? whole / countElements(known)
                                                  : getSize(fine[dim]));
  }
  return tensor::ExpandShapeOp::create(
      b, RankedTensorType::get(shape, getElementTypeOrSelf(tensor)), tensor,
      groups, sizes);
}

/// Cuts `from` into the longest segments of index factors that `to` keeps
/// together.
static Index splitIntoSegments(const Index &from, const Index &to) {
  DenseSet<std::pair<IndexFactorId, IndexFactorId>> adjacentPairs;
  for (const IndexFactors &indexFactors : to)
    for (size_t i = 1; i < indexFactors.size(); ++i)
      adjacentPairs.insert({indexFactors[i - 1], indexFactors[i]});
  Index segments;
  for (const IndexFactors &indexFactors : from)
    for (auto [i, indexFactor] : llvm::enumerate(indexFactors)) {
      if (i == 0 || !adjacentPairs.contains({indexFactors[i - 1], indexFactor}))
        segments.emplace_back();
      segments.back().push_back(indexFactor);
    }
  return segments;
}

Value LoopNest::emitReshape(Emitter &b, const Access &access, Index to,
                            Value like) const {
  Index from = access.index;
  for (IndexFactors &indexFactors : llvm::concat<IndexFactors>(from, to))
    indexFactors = resolve(indexFactors);
  Shape shape(llvm::map_range(from, [&](const IndexFactors &indexFactors) {
    return getExtent(indexFactors);
  }));
  Value tensor = castToShape(b, access.tensor, shape);
  if (from == to)
    return tensor;

  auto getSize = [&](const IndexFactors &indexFactors) {
    return b.getSizes(like)[llvm::find(to, indexFactors) - to.begin()];
  };
  Index segments = splitIntoSegments(from, to);
  tensor = emitExpand(b, emitCollapse(b, tensor, from, dropUnits(from)),
                      dropUnits(from), segments, getSize);

  IndexFactors order = flatten(to);
  auto permutation = llvm::to_vector(llvm::seq<int64_t>(llvm::size(segments)));
  llvm::sort(permutation, [&](int64_t i, int64_t j) {
    return llvm::find(order, segments[i].front()) <
           llvm::find(order, segments[j].front());
  });
  if (!isIdentityPermutation(permutation)) {
    Value output = tensor::EmptyOp::create(
        b, applyPermutation(getLogicalSizes(b, tensor), permutation),
        getElementTypeOrSelf(tensor));
    tensor = linalg::TransposeOp::create(b, tensor, output, permutation)
                 ->getResult(0);
    applyPermutationToVector(segments, permutation);
  }
  return emitExpand(b, emitCollapse(b, tensor, segments, dropUnits(to)),
                    dropUnits(to), to, getSize);
}
