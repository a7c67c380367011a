//===- Limits.cpp - Rejects modules that would crash LLVM -----------------===//

#include "mxq/Compiler/Limits.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mxq/Support/Error.h"

using namespace mlir;
using namespace mxq;

/// The index of the last character of the string or comment at `start`.
static size_t skipLiteral(StringRef text, size_t start) {
  if (text[start] == '/')
    return std::min(text.find_first_of("\r\n", start), text.size());
  for (size_t end = start;;) {
    end = std::min(text.find('"', end + 1), text.size());
    size_t backslashCount = end - 1 - text.find_last_not_of('\\', end - 1);
    if (end == text.size() || backslashCount % 2 == 0)
      return end;
  }
}

llvm::Error mxq::verifyTextNesting(llvm::MemoryBufferRef source) {
  StringRef text = isBytecode(source) ? "" : source.getBuffer();
  int depth = 0;
  // The parser also recurses on each unary minus of an affine expression.
  int minusCount = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    StringRef rest = text.drop_front(i);
    if (!llvm::isSpace(text[i]))
      minusCount = text[i] == '-' ? minusCount + 1 : 0;
    if (text[i] == '"' || rest.starts_with("//"))
      i = skipLiteral(text, i);
    else if (rest.starts_with("->") || rest.starts_with("<=") ||
             rest.starts_with(">="))
      ++i;
    else if (StringRef("([{<").contains(text[i]))
      ++depth;
    else if (StringRef(")]}>").contains(text[i]))
      depth = std::max(depth - 1, 0);
    if (depth + minusCount > kMaxNestingDepth)
      return makeError(
          "{0}:{1}: error: nesting is deeper than the limit of {2}",
          source.getBufferIdentifier(), text.take_front(i).count('\n') + 1,
          kMaxNestingDepth);
  }
  return llvm::Error::success();
}

namespace {
class ElementChecker {
public:
  /// How deep `element` nests, or more than the limit.
  template <typename Element>
  int measureHeight(Element element, int depth = 0) {
    if (depth > kMaxAttributeDepth)
      return depth;
    if (auto found = heights.find(element.getAsOpaquePointer());
        found != heights.end())
      return found->second;
    if constexpr (std::is_same_v<Element, Type>)
      if (auto vector = dyn_cast<VectorType>(element))
        hasLongVector |=
            llvm::product_of(vector.getShape(), 1.0) > kMaxVectorElements;
    int height = 0;
    auto visit = [&](auto child) {
      height = std::max(height, 1 + measureHeight(child, depth + 1));
    };
    element.walkImmediateSubElements(visit, visit);
    return heights[element.getAsOpaquePointer()] = height;
  }

  int measureHeight(Operation *op) {
    int height = std::max(measureHeight<Attribute>(op->getAttrDictionary()),
                          measureHeight<Attribute>(op->getLoc()));
    if (!op->isRegistered() && op->getPropertiesAsAttribute())
      height = std::max(height, measureHeight(op->getPropertiesAsAttribute()));
    for (Type type : op->getResultTypes())
      height = std::max(height, measureHeight(type));
    return height;
  }

  bool hasLongVector = false;

private:
  DenseMap<const void *, int> heights;
};
} // namespace

LogicalResult mxq::verifyLimits(OwningOpRef<ModuleOp> &module) {
  // Breadth first, so that nothing here recurses into regions.
  SmallVector<std::pair<Operation *, int>> ops = {{*module, 0}};
  for (size_t i = 0; i < ops.size(); ++i)
    for (Region &region : ops[i].first->getRegions())
      for (Operation &nested : region.getOps())
        ops.emplace_back(&nested, ops[i].second + 1);

  Location unknown = UnknownLoc::get(module->getContext());
  if (ops.back().second > kMaxNestingDepth) {
    (void)module.release();
    for (Operation *op : llvm::make_first_range(llvm::reverse(ops))) {
      op->dropAllDefinedValueUses();
      op->erase();
    }
    return emitError(unknown) << "regions are nested deeper than the limit of "
                              << kMaxNestingDepth;
  }
  ElementChecker checker;
  for (Operation *op : llvm::make_first_range(ops)) {
    // The location may be what is too deep to print.
    if (checker.measureHeight(op) > kMaxAttributeDepth)
      return emitError(unknown)
             << "an attribute, type or location of '" << op->getName()
             << "' is nested deeper than the limit of " << kMaxAttributeDepth;
    if (checker.hasLongVector)
      return emitError(op->getLoc())
             << "a vector has more elements than the limit of "
             << kMaxVectorElements;
  }
  return success();
}
