//===- BufferizationModels.cpp - How the dialect's ops bufferize ----------===//

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mxq/Dialect/IR/OpVisitor.h"
#include "mxq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mxq;

/// The operands of `op`, with each tensor replaced by its buffer.
static FailureOr<SmallVector<Value>>
getOperandBuffers(Operation *op, RewriterBase &rewriter,
                  const BufferizationOptions &options,
                  const BufferizationState &state) {
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : operands) {
    if (!isa<TensorType>(operand.getType()))
      continue;
    FailureOr<Value> buffer = getBuffer(rewriter, operand, options, state);
    if (failed(buffer))
      return failure();
    operand = *buffer;
  }
  return operands;
}

static BlockArgument getBodyArgument(OpOperand &operand) {
  return operand.getOwner()->getRegion(0).getArgument(
      operand.getOperandNumber());
}

/// Makes the bufferized ops that use `argument` use `buffer`.
static void replaceBodyArgument(RewriterBase &rewriter, BlockArgument argument,
                                Value buffer) {
  for (Operation *user : llvm::to_vector(argument.getUsers()))
    if (auto toBuffer = dyn_cast<ToBufferOp>(user);
        toBuffer && toBuffer.getType() == buffer.getType())
      rewriter.replaceOp(toBuffer, buffer);
  if (!argument.use_empty())
    rewriter.replaceAllUsesWith(argument,
                                ToTensorOp::create(rewriter, argument.getLoc(),
                                                   argument.getType(), buffer));
}

static bool isAllocationOrView(Operation &op) {
  // A `tensor.empty` has become an `alloc_tensor`, which is bufferized last.
  if (auto allocTensor = dyn_cast<AllocTensorOp>(op))
    return !allocTensor.getCopy();
  return isa<memref::AllocOp, ToBufferOp>(op) ||
         (isMemoryEffectFree(&op) && op.getNumRegions() == 0);
}

/// Moves allocations and views before `fusion`, so that every buffer is freed
/// after the whole kernel.
static void hoistNonComputeOps(RewriterBase &rewriter, FusionOp fusion) {
  auto isDefinedOutside = [&](Value value) {
    return value.getParentBlock() != fusion.getBody();
  };
  for (Operation &op :
       llvm::make_early_inc_range(fusion.getBody()->without_terminator()))
    if (isAllocationOrView(op) &&
        llvm::all_of(op.getOperands(), isDefinedOutside))
      rewriter.moveOpBefore(&op, fusion);
}

// An external model overrides its interface's defaults by shadowing them.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
namespace {

template <typename Op>
struct PartOpModel
    : DstBufferizableOpInterfaceExternalModel<PartOpModel<Op>, Op> {
  bool bufferizesToMemoryRead(Operation *op, OpOperand &operand,
                              const AnalysisState &) const {
    return !cast<Op>(op).isDpsInit(&operand);
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto operands = getOperandBuffers(op, rewriter, options, state);
    if (failed(operands))
      return failure();
    Op onBuffers = clone(rewriter, cast<Op>(op), TypeRange(), *operands);
    replaceOpWithBufferizedValues(rewriter, op, onBuffers.getOutputs());
    return success();
  }
};

/// To the analysis this is one op that reads and writes its operands in any
/// order, so an output gets a new buffer if it could overlap an input.
struct FusionOpModel
    : BufferizableOpInterface::ExternalModel<FusionOpModel, FusionOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &operand,
                              const AnalysisState &state) const {
    return !isOutput(operand) || state.isValueRead(getBodyArgument(operand));
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &operand,
                               const AnalysisState &) const {
    return isOutput(operand);
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (!isOutput(operand))
      return {};
    size_t inputCount = cast<FusionOp>(op).getInputs().size();
    return {{op->getResult(operand.getOperandNumber() - inputCount),
             BufferRelation::Equivalent}};
  }

  /// Keeps a residual update in place: operands that only the last op of the
  /// body uses are accessed as that op accesses them.
  bool bufferizesToElementwiseAccess(Operation *op, const AnalysisState &state,
                                     ArrayRef<OpOperand *> operands) const {
    Operation *yield = cast<FusionOp>(op).getBody()->getTerminator();
    Operation *last = yield->getPrevNode();
    if (!last || !llvm::equal(yield->getOperands(), last->getResults()))
      return false;
    SmallVector<OpOperand *> uses;
    for (OpOperand *operand : operands)
      for (OpOperand &use : getBodyArgument(*operand).getUses()) {
        if (use.getOwner() != last)
          return false;
        uses.push_back(&use);
      }
    BufferizableOpInterface model =
        state.getOptions().dynCastBufferizableOp(last);
    return model && model.bufferizesToElementwiseAccess(state, uses);
  }

  bool isWritable(Operation *op, Value value, const AnalysisState &) const {
    return isa<OpResult>(value) ||
           llvm::is_contained(cast<FusionOp>(op).getOutputArguments(), value);
  }

  FailureOr<BufferLikeType>
  getBufferType(Operation *op, Value value, const BufferizationOptions &options,
                const BufferizationState &state,
                SmallVector<Value> &invocationStack) const {
    auto result = dyn_cast<OpResult>(value);
    Value operand =
        result ? cast<FusionOp>(op).getOutputs()[result.getResultNumber()]
               : op->getOperand(cast<BlockArgument>(value).getArgNumber());
    return bufferization::getBufferType(operand, options, state,
                                        invocationStack);
  }

  /// Copying such a value to its own output could overwrite another result.
  LogicalResult verifyAnalysis(Operation *op,
                               const AnalysisState &state) const {
    auto fusion = cast<FusionOp>(op);
    for (OpOperand &yielded :
         fusion.getBody()->getTerminator()->getOpOperands())
      for (auto [index, output] : llvm::enumerate(fusion.getOutputArguments()))
        if (index != yielded.getOperandNumber() &&
            state.areAliasingBufferizedValues(yielded.get(), output))
          return op->emitOpError("computes result ")
                 << yielded.getOperandNumber() << " in the buffer of output "
                 << index << ", expected its own output or a new buffer";
    return success();
  }

  /// The ops of the body have been bufferized already.
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto buffers = getOperandBuffers(op, rewriter, options, state);
    if (failed(buffers))
      return failure();
    Block *body = cast<FusionOp>(op).getBody();
    for (auto [argument, buffer] :
         llvm::zip_equal(body->getArguments(), *buffers))
      replaceBodyArgument(rewriter, argument, buffer);

    Operation *yield = body->getTerminator();
    ValueRange outputs = ValueRange(*buffers).take_back(op->getNumResults());
    rewriter.setInsertionPoint(yield);
    auto yielded = getOperandBuffers(yield, rewriter, options, state);
    if (failed(yielded))
      return failure();
    for (auto [source, output] : llvm::zip_equal(*yielded, outputs))
      if (source != output &&
          failed(options.createMemCpy(rewriter, op->getLoc(), source, output)))
        return failure();
    rewriter.replaceOpWithNewOp<mxq::YieldOp>(yield);

    rewriter.setInsertionPoint(op);
    auto onBuffers =
        FusionOp::create(rewriter, op->getLoc(), ValueRange(), ValueRange());
    Block *newBody = onBuffers.getBody();
    newBody->getOperations().splice(newBody->end(), body->getOperations());
    hoistNonComputeOps(rewriter, onBuffers);
    replaceOpWithBufferizedValues(rewriter, op, outputs);
    return success();
  }

  static bool isOutput(OpOperand &operand) {
    return operand.getOperandNumber() >=
           cast<FusionOp>(operand.getOwner()).getInputs().size();
  }
};

/// `FusionOpModel` rewrites this op together with its parent.
struct YieldOpModel
    : BufferizableOpInterface::ExternalModel<YieldOpModel, mxq::YieldOp> {
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }
  AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                      const AnalysisState &) const {
    return {};
  }
  LogicalResult bufferize(Operation *, RewriterBase &,
                          const BufferizationOptions &,
                          BufferizationState &) const {
    return success();
  }
};

} // namespace
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

void mxq::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, MxqDialect *) {
    forEachPartOpType([&]<typename Op>() {
      Op::template attachInterface<PartOpModel<Op>>(*context);
    });
    FusionOp::attachInterface<FusionOpModel>(*context);
    mxq::YieldOp::attachInterface<YieldOpModel>(*context);
  });
}
