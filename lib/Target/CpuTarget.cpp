//===- CpuTarget.cpp - What a CPU offers to the kernels -------------------===//

#include "mxq/Target/CpuTarget.h"

#include "LlvmTarget.h"
#include "mxq/Runtime/CpuFeatures.h"
#include "mxq/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;
using namespace mxq;

static std::unique_ptr<MCSubtargetInfo>
createSubtargetInfo(const Triple &triple, StringRef cpu, StringRef features) {
  return std::unique_ptr<MCSubtargetInfo>(
      lookupLlvmTarget(triple)->createMCSubtargetInfo(triple, cpu, features));
}

static std::string getHostFeatures() {
  SubtargetFeatures features;
  for (const auto &feature : sys::getHostCPUFeatures())
    features.AddFeature(feature.getKey(), feature.getValue());
  return features.getString();
}

Expected<CpuTarget> CpuTarget::get(StringRef name) {
  CpuTarget target;
  target.cpu = name;
  if (name == "cpu") {
    target.triple = sys::getProcessTriple();
    target.cpu = sys::getHostCPUName();
    target.features = getHostFeatures();
  } else if (X86::parseArchX86(name, /*Only64Bit=*/true) != X86::CK_None) {
    target.triple = "x86_64-unknown-linux-gnu";
  } else if (AArch64::parseCpu(name)) {
    target.triple = "aarch64-unknown-linux-gnu";
  }
  Triple triple(target.triple);
  if (!lookupLlvmTarget(triple))
    return makeError("unknown target '{0}': expected 'cpu', or LLVM's name for "
                     "an x86-64 or AArch64 processor, such as znver5, haswell "
                     "or neoverse-v2, or a GPU such as sm_90a",
                     name);
  auto info = createSubtargetInfo(triple, target.cpu, target.features);
  auto has = [&](StringRef features) { return info->checkFeatures(features); };
  if (!triple.isX86()) {
    if (has("+dotprod"))
      target.int8DotKind =
          has("+i8mm") ? Int8DotKind::Smmla : Int8DotKind::Sdot;
    return target;
  }

  target.x86 = true;
  target.fma = has("+fma");
  target.registerCount = 16;
  if (has("+avx512bw,+avx512dq,+avx512vl")) {
    target.laneCount = 16;
    target.registerCount = 32;
    target.int8DotKind =
        has("+avx512vnni") ? Int8DotKind::Vpdpbusd : Int8DotKind::Pmaddubsw;
    target.bytePermutes = has("+avx512vbmi");
    target.bf16Dot = has("+avx512bf16");
  } else if (has("+avx2")) {
    target.laneCount = 8;
    target.int8DotKind =
        has("+avxvnni") ? Int8DotKind::Vpdpbusd : Int8DotKind::Pmaddubsw;
  }
  return target;
}

std::unique_ptr<TargetMachine> CpuTarget::createTargetMachine() const {
  Triple parsed(triple);
  return std::unique_ptr<TargetMachine>(
      lookupLlvmTarget(parsed)->createTargetMachine(
          parsed, cpu, features, TargetOptions(), Reloc::PIC_));
}

SmallVector<StringRef> CpuTarget::getRequiredFeatures() const {
  auto info = createSubtargetInfo(Triple(triple), cpu, features);
  SmallVector<StringRef> required;
  for (StringRef name :
       x86 ? ArrayRef(runtime::kX86Features) : ArrayRef(runtime::kArmFeatures))
    if (info->checkFeatures(("+" + name).str()))
      required.push_back(name);
  return required;
}

Error CpuTarget::verifyRunsHere() const {
  Triple host(sys::getProcessTriple());
  if (host.getArch() != Triple(triple).getArch())
    return makeError("code for {0} cannot run on this {1} machine", cpu,
                     host.getArchName());
  // Only `cpu` has explicit features, and those are this machine's.
  if (!features.empty())
    return Error::success();
  for (StringRef feature : getRequiredFeatures())
    if (!runtime::hasCpuFeature(feature))
      return makeError("code for {0} cannot run on this machine, which lacks "
                       "{1}",
                       cpu, feature);
  return Error::success();
}

bool CpuTarget::supportsInt8Dot(const OperandKind &lhs,
                                const OperandKind &rhs) const {
  std::optional<Format> lhsFormat = getOperandFormat(lhs);
  std::optional<Format> rhsFormat = getOperandFormat(rhs);
  if (int8DotKind == Int8DotKind::None || !lhsFormat || !rhsFormat)
    return false;
  double lhsMax = lhsFormat->element.getMaxUnits();
  double rhsMax = rhsFormat->element.getMaxUnits();
  if (lhsMax > 128 || rhsMax > 128)
    return false;
  // The weights are offset to be unsigned, and a sum of two products must not
  // saturate.
  if (int8DotKind == Int8DotKind::Pmaddubsw && 4 * lhsMax * rhsMax > INT16_MAX)
    return false;
  // Weights are looked up in a table of at most 64 entries.
  return rhsFormat->element.is(Encoding::Kind::Integer) ||
         rhsFormat->element.bits() <= 6;
}

bool CpuTarget::supportsBf16Dot(const OperandKind &lhs,
                                const OperandKind &rhs) const {
  // Any element is exact in bf16, and the rhs scale can be applied after the
  // dot product. Decoding to bf16 uses byte permutes.
  return bf16Dot && bytePermutes && getBf16SplitCount(lhs) == 1 &&
         (getOperandFormat(rhs) || getBf16SplitCount(rhs) == 1);
}
