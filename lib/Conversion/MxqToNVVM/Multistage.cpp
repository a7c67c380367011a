//===- Multistage.cpp - mma.sync and cp.async -----------------------------===//

#include "Patterns.h"
#include "mxq/Codegen/GPU/AsyncCopy.h"

using namespace mlir;
using namespace mxq;
using namespace mxq::gpugen;

static NVVM::MMATypes toMmaType(FormatAttr format) {
  return *NVVM::symbolizeMMATypes(format.getValue().element.str());
}

static Value createBlockScaledMma(GpuEmitter &b, MmaOp op, Type result,
                                  ArrayRef<SmallVector<Value>> operands) {
  using NVVM::MMABlockScaleKind;
  using NVVM::ScaleVecSize;
  MmaAtomAttr atom = op.getAtom();
  bool isFp4 = atom.getA().getValue().element.bits() == 4 &&
               atom.getB().getValue().element.bits() == 4;
  auto kind = isFp4 ? MMABlockScaleKind::MXF4 : MMABlockScaleKind::MXF8F6F4;
  auto scaleCount = isFp4 ? ScaleVecSize::X2 : ScaleVecSize::X1;
  auto scaleFormat = NVVM::BlockScaleFormat::UE8M0;
  if (atom.getA().getValue().hasTensorScale()) {
    kind = MMABlockScaleKind::MXF4NVF4;
    scaleCount = ScaleVecSize::X4;
    scaleFormat = NVVM::BlockScaleFormat::UE4M3;
  }
  // Scales come from the low bytes, in the first lanes of each lane group.
  Value zero = Expr(0).as(b, b.getI16Type());
  return NVVM::MmaBlockScaleOp::create(
      b, result, operands[0], operands[1], operands[2], op.getScales()[0], zero,
      zero, op.getScales()[1], zero, zero, {16, 8, isFp4 ? 64 : 32},
      std::array{toMmaType(atom.getA()), toMmaType(atom.getB())}, scaleCount,
      scaleFormat, kind);
}

static Expr lowerMma(TileRewriter &b, MmaOp op) {
  SmallVector<SmallVector<Value>> operands;
  for (Value vector : {op.getA(), op.getB(), op.getC()})
    operands.push_back(Emitter::unwrap(b(vector).unpack()));
  int64_t count = op.getType().getNumElements();
  Type type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(count, b.getF32Type()));
  Value result =
      !op.getScales().empty()
          ? createBlockScaledMma(b, op, type, operands)
          : NVVM::MmaOp::create(
                b, type, operands[0], operands[1], operands[2], {16, 8, 16},
                std::nullopt, std::nullopt,
                std::array{NVVM::MMATypes::bf16, NVVM::MMATypes::bf16},
                std::array{NVVM::MMALayout::row, NVVM::MMALayout::col})
                .getResult();
  return b.toVector(llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
    return b(LLVM::ExtractValueOp::create(b, result, i));
  }));
}

static void lowerCopyStage(TileRewriter &b, CopyStageOp op) {
  Type global = b.getType<LLVM::LLVMPointerType>(/*addressSpace=*/1);
  for (const AsyncCopy &copy : listCopies(b, op))
    copy.ifActive([&] {
      Value source = LLVM::AddrSpaceCastOp::create(b, global, copy.getSource());
      Expr validBytes = copy.isValid
                            ? select(*copy.isValid, b.i32(copy.bytes), 0)
                            : b.i32(copy.bytes);
      // Only a 16-byte copy may bypass L1.
      NVVM::CpAsyncOp::create(b, copy.getDestination(), source, copy.bytes,
                              copy.bytes == kVectorBytes
                                  ? NVVM::LoadCacheModifierKind::CG
                                  : NVVM::LoadCacheModifierKind::CA,
                              validBytes);
    });
  NVVM::CpAsyncCommitGroupOp::create(b);
}

static void lowerWaitStage(TileRewriter &b, WaitStageOp op) {
  NVVM::CpAsyncWaitGroupOp::create(b, op.getPending());
}

static Exprs lowerOptimizationBarrier(TileRewriter &b,
                                      OptimizationBarrierOp op) {
  return nvvm::emitOptimizationBarrier(b.target.has(GpuTarget::Wgmma)
                                           ? nvvm::kOperandsWritten
                                           : llvm::StringLiteral(""),
                                       b.getRegisters(op.getInput()));
}

/// `ptxas` takes no scheduling hint.
static void lowerInterleave(TileRewriter &, InterleaveOp) {}

void nvvm::addMultistagePatterns(TilePatterns &patterns) {
  patterns.add(lowerCopyStage, lowerInterleave, lowerMma,
               lowerOptimizationBarrier, lowerWaitStage);
}
