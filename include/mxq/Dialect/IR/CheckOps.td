//===- CheckOps.td - Run-time checks -----------------------*- tablegen -*-===//

#ifndef MXQ_DIALECT_IR_CHECKOPS_TD
#define MXQ_DIALECT_IR_CHECKOPS_TD

include "mxq/Dialect/IR/TensorOps.td"

def Mxq_AssertOp : Mxq_Op<"assert", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  let summary = "Ends the call with an error unless a condition holds";
  let description = [{
    A `cf.assert` whose message has values: each `{}` in it stands for the next
    of them. `--convert-mxq-to-runtime` lowers it.

    With `guards`, the op returns that operand and has no other effect. It is
    then erased with its last user, and no user can be hoisted above it.

    1. There is one value for each `{}`, and at most 4.

    ```mlir
    %inside = arith.cmpi ult, %i, %size : index
    %checked = mxq.assert %inside, "index {} is out of bounds" (%i)
        guards %i : index
    ```
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<Index>:$values,
                       Optional<AnyType>:$guarded);
  let results = (outs Optional<AnyType>:$result);
  let assemblyFormat = [{
    $condition `,` $message (` ` `(` $values^ `)`)?
    (`guards` $guarded^ `:` type($guarded))? attr-dict
  }];
  let hasCanonicalizeMethod = 1;
}

#endif // MXQ_DIALECT_IR_CHECKOPS_TD
