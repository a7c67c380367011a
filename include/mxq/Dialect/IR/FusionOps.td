//===- FusionOps.td - Ops that share a kernel --------------*- tablegen -*-===//

#ifndef MXQ_DIALECT_IR_FUSIONOPS_TD
#define MXQ_DIALECT_IR_FUSIONOPS_TD

include "mxq/Dialect/IR/TensorOps.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

// Not a DestinationStyleOpInterface: upstream folds a `tensor.cast` into the
// operands of those without updating their block arguments.
def Mxq_FusionOp : Mxq_Op<"fusion", [AttrSizedOperandSegments,
    RecursiveMemoryEffects, SingleBlockImplicitTerminator<"::mxq::YieldOp">]> {
  let summary = "Groups the ops that one kernel computes";
  let description = [{
    Runs its body once. `--mxq-fuse` creates it, and kernel generation replaces
    the ops of the body with one kernel that does not store the results that
    they pass to each other. If the target has no such kernel for the ops, or
    for the strides of their buffers, each op gets its own.

    On tensors, the block has an argument for each of `ins` and then of `outs`.
    Each result is computed in the buffer of its `outs` operand, so
    bufferization treats the body as one op that reads `ins` while it writes
    `outs`. On buffers the op has no operands, arguments or results.

    1. The block arguments have the types of the operands.
    2. The results and the yielded values have the types of `outs`.

    ```mlir
    %codes, %scales = mxq.fusion ins(%x : tensor<4x32xf32>)
        outs(%c, %s : tensor<4x32xi8>, tensor<4x1xf32>) {
    ^bb0(%in: tensor<4x32xf32>, %out0: tensor<4x32xi8>, %out1: tensor<4x1xf32>):
      %empty = tensor.empty() : tensor<4x32xf32>
      %y = linalg.exp ins(%in : tensor<4x32xf32>)
          outs(%empty : tensor<4x32xf32>) -> tensor<4x32xf32>
      %0:2 = mxq.encode {format = #mxq.format<q8>, rule = #mxq.rule<nearest>}
          ins(%y : tensor<4x32xf32>)
          outs(%out0, %out1 : tensor<4x32xi8>, tensor<4x1xf32>)
          -> tensor<4x32xi8>, tensor<4x1xf32>
      mxq.yield %0#0, %0#1 : tensor<4x32xi8>, tensor<4x1xf32>
    } -> tensor<4x32xi8>, tensor<4x1xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       Variadic<AnyRankedTensor>:$outputs);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    $region attr-dict (`->` type($results)^)?
  }];
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$inputs,
                                 "::mlir::ValueRange":$outputs)>];
  let extraClassDeclaration = [{
    /// The block arguments that correspond to `outs`.
    ::mlir::Block::BlockArgListType getOutputArguments() {
      return getBody()->getArguments().take_back(getOutputs().size());
    }
  }];
}

def Mxq_YieldOp : Mxq_Op<"yield", [Pure, ReturnLike, Terminator,
                                   HasParent<"::mxq::FusionOp">]> {
  let summary = "Yields the results of an `mxq.fusion`";
  let description = [{
    Terminates the body. It is implicit when there are no results.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let builders = [OpBuilder<(ins)>];
}

#endif // MXQ_DIALECT_IR_FUSIONOPS_TD
