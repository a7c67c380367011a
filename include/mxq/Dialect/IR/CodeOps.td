//===- CodeOps.td - Between narrow floats and bytes --------*- tablegen -*-===//

#ifndef MXQ_DIALECT_IR_CODEOPS_TD
#define MXQ_DIALECT_IR_CODEOPS_TD

include "mxq/Dialect/IR/TensorOps.td"

def Mxq_NarrowTensor : RankedTensorOf<
    [F4E2M1FN, F6E2M3FN, F6E3M2FN, F8E4M3FN, F8E5M2, F8E8M0FNU]>;

class Mxq_CodeOp<string mnemonic, Type from, Type to>
    : Mxq_Op<mnemonic, [Pure, Mxq_ReifiesShapes]> {
  let arguments = (ins from:$input);
  let results = (outs to:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Mxq_PackCodesOp
    : Mxq_CodeOp<"pack_codes", Mxq_NarrowTensor, RankedTensorOf<[I8]>> {
  let summary = "Packs narrow floats into bytes";
  let description = [{
    Gives rows of codes as `mxq.assemble` takes them. Importers use it, and
    `--convert-narrow-floats-to-bytes` removes it.

    1. The rank is 1 or more.
    2. The result has the input's shape, with the last dimension in bytes.

    ```mlir
    // [0.5, 1, 6] gives [0x21, 0x07].
    %bytes = mxq.pack_codes %q : tensor<3xf4E2M1FN> to tensor<2xi8>
    ```
  }];
  let hasCanonicalizeMethod = 1;
}

def Mxq_UnpackCodesOp
    : Mxq_CodeOp<"unpack_codes", RankedTensorOf<[I8]>, Mxq_NarrowTensor> {
  let summary = "Reads bytes as narrow floats";
  let description = [{
    The inverse of `mxq.pack_codes`. A last dimension that is dynamic has as
    many codes as fit.

    ```mlir
    // [0x21] gives [0.5, 1].
    %q = mxq.unpack_codes %bytes : tensor<1xi8> to tensor<2xf4E2M1FN>
    ```
  }];
}

#endif // MXQ_DIALECT_IR_CODEOPS_TD
