//===- DotPatterns.cpp - Lowers mxq.vector_dot ----------------------------===//

#include "mlir/Conversion/ConvertToLLVM/ToLLVMInterface.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Dialect/ArmNeon/ArmNeonDialect.h"
#include "mlir/Dialect/X86Vector/Transforms.h"
#include "mlir/Dialect/X86Vector/X86VectorDialect.h"
#include "mxq/Builder/Emitter.h"
#include "mxq/Conversion/MxqToVector/Patterns.h"
#include "mxq/Dialect/IR/MxqOps.h"

using namespace mlir;
using namespace mxq;

static bool hasInstruction(const CpuTarget &target, DotInstruction instruction,
                           int64_t bits) {
  if (bits > 32 * target.getLaneCount())
    return false;
  Int8DotKind kind = target.getInt8DotKind();
  switch (instruction) {
  case DotInstruction::Pmaddubsw:
  case DotInstruction::Pmaddwd:
    return target.hasAvx2();
  case DotInstruction::Vpdpbusd:
    return kind == Int8DotKind::Vpdpbusd;
  case DotInstruction::Vdpbf16ps:
    return target.hasBf16Dot();
  case DotInstruction::Sdot:
    return kind == Int8DotKind::Sdot || kind == Int8DotKind::Smmla;
  case DotInstruction::Smmla:
    return kind == Int8DotKind::Smmla;
  }
  llvm_unreachable("every instruction is handled");
}

static Expr emitDotInstruction(Emitter &b, VectorDotOp op, int64_t bits) {
  Type type = op.getType();
  Expr lhs = b(op.getLhs());
  Expr rhs = b(op.getRhs());
  Expr acc = b(op.getAcc());
  // x86vector has no op for these three integer instructions: its `dot.i8` is
  // `vpdpbssd`, which requires AVX-VNNI-INT8.
  switch (op.getInstruction()) {
  case DotInstruction::Pmaddubsw:
    return acc + b.callIntrinsic(bits == 512 ? "llvm.x86.avx512.pmaddubs.w.512"
                                             : "llvm.x86.avx2.pmadd.ub.sw",
                                 type, {lhs, rhs});
  case DotInstruction::Pmaddwd:
    return acc + b.callIntrinsic(bits == 512 ? "llvm.x86.avx512.pmaddw.d.512"
                                             : "llvm.x86.avx2.pmadd.wd",
                                 type, {lhs, rhs});
  case DotInstruction::Vpdpbusd:
    return b.callIntrinsic("llvm.x86.avx512.vpdpbusd." + Twine(bits), type,
                           {acc, lhs, rhs});
  case DotInstruction::Vdpbf16ps:
    return b.emit<x86vector::DotBF16Op>(type, acc, lhs, rhs);
  case DotInstruction::Sdot:
    return b.emit<arm_neon::SdotOp>(type, acc, lhs, rhs);
  case DotInstruction::Smmla:
    return b.emit<arm_neon::SmmlaOp>(type, acc, lhs, rhs);
  }
  llvm_unreachable("every instruction is handled");
}

namespace {
struct LowerVectorDot : OpRewritePattern<VectorDotOp> {
  LowerVectorDot(MLIRContext *context, CpuTarget target)
      : OpRewritePattern(context), target(std::move(target)) {}

  LogicalResult matchAndRewrite(VectorDotOp op,
                                PatternRewriter &rewriter) const override {
    VectorType type = op.getType();
    int64_t bits = type.getNumElements() * type.getElementTypeBitWidth();
    if (!hasInstruction(target, op.getInstruction(), bits))
      return rewriter.notifyMatchFailure(op,
                                         "the target lacks the instruction");
    Emitter b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, Value(emitDotInstruction(b, op, bits)));
    return success();
  }

  CpuTarget target;
};

/// MLIR 22 has these patterns, but only `--convert-vector-to-llvm` runs them.
struct X86VectorToLlvmInterface : ConvertToLLVMPatternInterface {
  using ConvertToLLVMPatternInterface::ConvertToLLVMPatternInterface;

  void populateConvertToLLVMConversionPatterns(
      ConversionTarget &target, LLVMTypeConverter &converter,
      RewritePatternSet &patterns) const final {
    target.addIllegalOp<x86vector::DotBF16Op>();
    populateX86VectorLegalizeForLLVMExportPatterns(converter, patterns);
  }
};
} // namespace

void mxq::populateVectorDotPatterns(RewritePatternSet &patterns,
                                    const CpuTarget &target) {
  patterns.add<LowerVectorDot>(patterns.getContext(), target);
}

void mxq::registerCpuInstructionDialects(DialectRegistry &registry) {
  registry.insert<arm_neon::ArmNeonDialect, x86vector::X86VectorDialect>();
  registry.addExtension(
      +[](MLIRContext *, x86vector::X86VectorDialect *dialect) {
        dialect->addInterfaces<X86VectorToLlvmInterface>();
      });
}
