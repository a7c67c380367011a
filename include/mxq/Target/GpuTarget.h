//===- GpuTarget.h - The GPU architectures and their features ---*- C++ -*-===//

#ifndef MXQ_TARGET_GPUTARGET_H
#define MXQ_TARGET_GPUTARGET_H

#include "mxq/Target/MmaAtom.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mxq {

struct GpuTarget {
  enum class Family : uint8_t { Nvidia, Gfx9, Gfx12 };
  enum Feature : uint8_t {
    /// Copies from global to shared memory that bypass registers.
    AsyncCopies = 1,
    Tma = 2,
    Wgmma = 4,
    Tcgen05 = 8,
  };

  static bool isAmdName(llvm::StringRef name) {
    return name.starts_with("gfx");
  }
  static bool isGpuName(llvm::StringRef name) {
    return name.starts_with("sm_") || isAmdName(name);
  }
  static llvm::ArrayRef<GpuTarget> getAll();
  static llvm::Expected<GpuTarget> get(llvm::StringRef name);
  /// The best target for a device, such as `sm_90` or `gfx950`.
  static llvm::Expected<GpuTarget> forDevice(llvm::StringRef device);

  std::unique_ptr<llvm::TargetMachine> createTargetMachine() const;
  bool runsOn(llvm::StringRef device) const;
  /// The name that the driver reports for this architecture.
  llvm::StringRef getDeviceName() const { return architecture.rtrim('a'); }

  bool isAmd() const { return family != Family::Nvidia; }
  int64_t getWarpSize() const { return family == Family::Gfx9 ? 64 : 32; }
  bool has(Feature feature) const { return (features & feature) != 0; }
  /// Whether an instruction rounds f32 to `element` as the contract requires.
  bool convertsTo(const Encoding &element) const;

  llvm::StringRef architecture;
  Family family;
  /// The number in its name.
  int capability;
  /// The oldest PTX version that has every instruction used, for old drivers.
  int ptxVersion;
  /// The maximum for one thread block.
  int64_t sharedBytes;
  int64_t bankCount;
  /// The SMs of its most common card. Only persistent kernels use this.
  int64_t multiprocessorCount;
  /// The width of the narrowest OCP element that it converts to, or 0.
  int narrowestConversion;
  unsigned features;
  /// The warp-level instructions, on bf16 and on block-scaled operands.
  MmaInstruction bf16Mma;
  std::optional<MmaInstruction> scaledMma = std::nullopt;
};

} // namespace mxq

#endif // MXQ_TARGET_GPUTARGET_H
