//===- CpuTarget.h - What a CPU offers to the kernels -----------*- C++ -*-===//

#ifndef MXQ_TARGET_CPUTARGET_H
#define MXQ_TARGET_CPUTARGET_H

#include "mxq/Format/Layout.h"
#include "mxq/Target/OperandKind.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mxq {

/// The fastest instruction of a CPU for dot products of 8-bit integers.
enum class Int8DotKind : uint8_t {
  None,
  /// Its sums have 16 bits, and `pmaddwd` widens them.
  Pmaddubsw,
  Vpdpbusd,
  Sdot,
  /// Implies `sdot`, which serves tiles of one row.
  Smmla,
};

class CpuTarget {
public:
  /// A matmul tile is this many vectors wide.
  static constexpr int64_t kVectorsPerPanel = 2;

  /// `name` is `cpu` for this machine, or LLVM's name for an x86-64 or AArch64
  /// processor.
  static llvm::Expected<CpuTarget> get(llvm::StringRef name);

  std::unique_ptr<llvm::TargetMachine> createTargetMachine() const;
  /// Fails if this machine lacks an instruction that the target may use.
  llvm::Error verifyRunsHere() const;
  /// The features of `Runtime/CpuFeatures.h` that the target has.
  llvm::SmallVector<llvm::StringRef> getRequiredFeatures() const;

  /// LLVM's name for the processor.
  llvm::StringRef getName() const { return cpu; }
  /// The number of 32-bit lanes in a vector register.
  int64_t getLaneCount() const { return laneCount; }
  /// The number of vector registers.
  int64_t getRegisterCount() const { return registerCount; }
  bool isX86() const { return x86; }
  bool hasAvx2() const { return laneCount >= 8; }
  bool hasAvx512() const { return laneCount == 16; }
  bool hasFma() const { return fma; }
  /// Zen 4 takes two cycles for each 512-bit vector, and for small M is faster
  /// with its hardware prefetcher alone.
  bool isZen4() const { return cpu == "znver4"; }
  /// AVX-512 VBMI.
  bool hasBytePermutes() const { return bytePermutes; }
  /// AVX-512 BF16.
  bool hasBf16Dot() const { return bf16Dot; }
  Int8DotKind getInt8DotKind() const { return int8DotKind; }

  /// The layout in which matmuls read their rhs.
  Layout getWeightLayout() const { return {kVectorsPerPanel * laneCount}; }
  /// Whether the target can multiply these operands exactly as 8-bit integers,
  /// or as pairs of bf16.
  bool supportsInt8Dot(const OperandKind &lhs, const OperandKind &rhs) const;
  bool supportsBf16Dot(const OperandKind &lhs, const OperandKind &rhs) const;

private:
  std::string triple;
  std::string cpu;
  std::string features;
  int64_t laneCount = 4;
  int64_t registerCount = 32;
  bool x86 = false;
  bool fma = true;
  bool bytePermutes = false;
  bool bf16Dot = false;
  Int8DotKind int8DotKind = Int8DotKind::None;
};

} // namespace mxq

#endif // MXQ_TARGET_CPUTARGET_H
