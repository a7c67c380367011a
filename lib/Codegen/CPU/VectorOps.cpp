//===- VectorOps.cpp - Builders of mxq's vector ops -----------------------===//

#include "VectorOps.h"

#include "mxq/Codegen/Common/Codec.h"

#include <bit>

using namespace mlir;
using namespace mxq;
using namespace mxq::cpu;

/// Reads `words` as indices of the width of `Entry`.
template <typename Entry>
static Expr emitLookup(Expr words, int bits,
                       function_ref<Entry(uint32_t)> getEntry) {
  Emitter &b = words.emitter();
  Type element = b.getIntegerType(8 * sizeof(Entry));
  SmallVector<Entry> entries =
      llvm::map_to_vector(llvm::seq(1U << bits), getEntry);
  ElementsAttr table = DenseElementsAttr::get(
      VectorType::get(llvm::size(entries), element), ArrayRef(entries));
  Expr indices = words.bitcast(element);
  return b.emit<VectorLookupOp>(indices.type(), indices, table);
}

Expr cpu::emitByteLookup(Expr bytes, int bits,
                         function_ref<uint8_t(uint32_t)> getEntry) {
  return emitLookup(bytes, bits, getEntry);
}

Expr cpu::emitDecode(const Encoding &encoding, Expr codes, float prescale) {
  Emitter &b = codes.emitter();
  return b.emit<VectorDecodeOp>(VectorType::get(codes.lanes(), b.getF32Type()),
                                b.getStringAttr(encoding.str()), codes,
                                b.getF32FloatAttr(prescale));
}

Exprs cpu::emitDecodeToBf16Pairs(const Encoding &element, Expr words,
                                 float prescale) {
  int bits = element.bits();
  auto toBf16 = [&](uint32_t code) -> uint16_t {
    return std::bit_cast<uint32_t>(element.decode(code) * prescale) >> 16;
  };
  if (bits == 4)
    return llvm::map_to_vector<4>(llvm::seq(4), [&](int j) {
      return emitLookup<uint16_t>(words >> 4 * j, bits, toBf16).asI32();
    });
  if (element.is(Encoding::Kind::Integer)) {
    auto decodeByte = [&](int i) {
      return emitDecode(element, words >> 8 * i, prescale);
    };
    return {packBf16Pair(decodeByte(0), decodeByte(2)),
            packBf16Pair(decodeByte(1), decodeByte(3))};
  }
  // The tables omit the sign of an 8-bit code, which is copied instead.
  auto lookUpByte = [&](int shift) {
    return emitByteLookup(words, std::min(bits, 7),
                          [&](uint32_t code) { return toBf16(code) >> shift; })
        .asI32();
  };
  Expr low = lookUpByte(0);
  Expr high = lookUpByte(8) | (words & (bits == 8 ? 0x80808080 : 0));
  return {(low & 0x00FF00FF) | ((high << 8) & 0xFF00FF00),
          ((low >> 8) & 0x00FF00FF) | (high & 0xFF00FF00)};
}

Expr cpu::emitEncode(const Encoding &element, Expr values) {
  Emitter &b = values.emitter();
  return b.emit<VectorEncodeOp>(VectorType::get(values.lanes(), b.getI32Type()),
                                b.getStringAttr(element.str()), values);
}

Expr cpu::emitDot(DotInstruction instruction, Expr lhs, Expr rhs,
                  Expr accumulator) {
  return accumulator.emitter().emit<VectorDotOp>(
      accumulator.type(), instruction, lhs, rhs, accumulator);
}
