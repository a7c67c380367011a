//===- VectorOps.td - Ops of CPU kernels -------------------*- tablegen -*-===//

#ifndef MXQ_DIALECT_IR_VECTOROPS_TD
#define MXQ_DIALECT_IR_VECTOROPS_TD

include "mxq/Dialect/IR/TensorOps.td"

class Mxq_LaneVector<list<Type> elements>
    : FixedVectorOfRankAndType<[1], elements>;

def Mxq_VectorDecodeOp
    : Mxq_Op<"vector_decode", [Pure, AllShapesMatch<["codes", "result"]>]> {
  let summary = "Decodes a vector of codes to f32";
  let description = [{
    Each lane of the result is the value of that lane's code in `encoding`, times
    `prescale`. An element's code is the low bits of its lane, and the bits above
    it are ignored. A scale's code is the whole lane: 0 to 255, or for `f32`, the
    bits of the scale.

    1. `encoding` names an element, such as `e2m1`, or a scale, such as `e8m0`.
    2. `prescale` is a positive power of two.

    ```mlir
    // [1, 7, 0xF9, 0] gives [1, 12, -1, 0].
    %values = mxq.vector_decode "e2m1" %codes {prescale = 2.0 : f32}
        : vector<4xi32> to vector<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$encoding, Mxq_LaneVector<[I32]>:$codes,
                       DefaultValuedAttr<F32Attr, "1.0f">:$prescale);
  let results = (outs Mxq_LaneVector<[F32]>:$result);
  let assemblyFormat = [{
    $encoding $codes attr-dict `:` type($codes) `to` type($result)
  }];
  let extraClassDeclaration = [{
    ::llvm::Expected<Encoding> parseEncoding();
  }];
}

def Mxq_VectorEncodeOp
    : Mxq_Op<"vector_encode", [Pure, AllShapesMatch<["values", "result"]>]> {
  let summary = "Rounds a vector of f32 to element codes";
  let description = [{
    The low byte of each lane of the result is the nearest code of `encoding`. The
    upper 24 bits are unspecified, so that the consumer's own mask or truncation
    clears them at no cost. Ties go to the even code. Values out of range,
    infinities and NaN saturate, and keep their sign.

    1. `encoding` names an element.

    ```mlir
    // [0.25, 0.75, -5, 100] gives the low bytes [0, 2, 14, 7].
    %codes = mxq.vector_encode "e2m1" %values : vector<4xf32> to vector<4xi32>
    ```
  }];
  let arguments = (ins StrAttr:$encoding, Mxq_LaneVector<[F32]>:$values);
  let results = (outs Mxq_LaneVector<[I32]>:$result);
  let assemblyFormat = [{
    $encoding $values attr-dict `:` type($values) `to` type($result)
  }];
}

def Mxq_VectorUnpackOp
    : Mxq_Op<"vector_unpack", [Pure, AllTypesMatch<["words", "result"]>]> {
  let summary = "Moves four packed codes of each lane to a byte each";
  let description = [{
    Each lane of `words` starts with four codes of `bits` bits, packed low bits
    first. Code `i` becomes the low bits of byte `i` of that lane of the result.
    The other bits of each byte are unspecified: `mxq.vector_lookup` ignores them.

    1. `bits` is from 1 to 8.

    ```mlir
    // 0x4321 gives 0x?4?3?2?1.
    %bytes = mxq.vector_unpack %words bits 4 : vector<16xi32>
    ```
  }];
  let arguments = (ins Mxq_LaneVector<[I32]>:$words, I32Attr:$bits);
  let results = (outs Mxq_LaneVector<[I32]>:$result);
  let assemblyFormat = "$words `bits` $bits attr-dict `:` type($words)";
}

def Mxq_VectorLookupOp
    : Mxq_Op<"vector_lookup", [Pure, AllShapesMatch<["indices", "result"]>]> {
  let summary = "Maps each lane through a constant table";
  let description = [{
    Lane `i` of the result is `table[indices[i] % size]`, where indices are unsigned
    and `size` is the length of the table. It lowers to permutes of registers, such
    as `pshufb`, `vpermb`, `vpermps` or `tbl`, where the target has one for the
    type and size, and otherwise to one extraction for each lane.

    1. `table` has rank 1, and its size is a power of two from 2 to 128.
    2. The table's elements have the type of the result's, and the width of an
       index.

    ```mlir
    // [0, 3, 5, 2, ...] gives [10, 40, 20, 30, ...].
    %values = mxq.vector_lookup %indices, dense<[10, 20, 30, 40]> : vector<4xi8>
        : vector<32xi8> to vector<32xi8>
    ```
  }];
  let arguments = (ins Mxq_LaneVector<[I8, I16, I32]>:$indices,
                       ElementsAttr:$table);
  let results = (outs Mxq_LaneVector<[I8, I16, I32, F32]>:$result);
  let assemblyFormat = [{
    $indices `,` $table attr-dict `:` type($indices) `to` type($result)
  }];
}

def Mxq_DotInstruction : I32EnumAttr<"DotInstruction", "CPU dot instruction", [
    I32EnumAttrCase<"Pmaddubsw", 0, "pmaddubsw">,
    I32EnumAttrCase<"Pmaddwd", 1, "pmaddwd">,
    I32EnumAttrCase<"Vpdpbusd", 2, "vpdpbusd">,
    I32EnumAttrCase<"Vdpbf16ps", 3, "vdpbf16ps">,
    I32EnumAttrCase<"Sdot", 4, "sdot">,
    I32EnumAttrCase<"Smmla", 5, "smmla">]> {
  let cppNamespace = "::mxq";
  let genSpecializedAttr = 0;
}

def Mxq_DotInstructionAttr
    : EnumAttr<Mxq_Dialect, Mxq_DotInstruction, "dot_instruction">;

def Mxq_VectorDotOp : Mxq_Op<"vector_dot", [Pure, AllTypesMatch<["lhs", "rhs"]>,
                                            AllTypesMatch<["acc", "result"]>]> {
  let summary = "One dot-product instruction of a CPU";
  let description = [{
    Adds to each lane of `acc` the dot product of the elements of `lhs` and `rhs`
    that occupy the same bits. Integer additions to `acc` wrap.

    | instruction | `lhs`, `rhs` | `acc` | bits | notes |
    |---|---|---|---|---|
    | `pmaddubsw` | i8 | i16 | 256, 512 | `lhs` is unsigned; the sum of two products saturates |
    | `pmaddwd` | i16 | i32 | 256, 512 | |
    | `vpdpbusd` | i8 | i32 | 256, 512 | `lhs` is unsigned |
    | `vdpbf16ps` | bf16 | f32 | 256, 512 | subnormals are flushed to zero |
    | `sdot` | i8 | i32 | 128 | |
    | `smmla` | i8 | i32 | 128 | adds `lhs * transpose(rhs)`, for row-major 2x8 matrices, to a 2x2 matrix |

    1. The operands have the element types of the instruction's row.
    2. All operands have the same number of bits, which the row lists.

    ```mlir
    %sum = mxq.vector_dot vpdpbusd %weights, %activations, %acc
        : vector<64xi8> into vector<16xi32>
    ```
  }];
  let arguments = (ins Mxq_DotInstructionAttr:$instruction,
                       Mxq_LaneVector<[I8, I16, BF16]>:$lhs,
                       Mxq_LaneVector<[I8, I16, BF16]>:$rhs,
                       Mxq_LaneVector<[I16, I32, F32]>:$acc);
  let results = (outs Mxq_LaneVector<[I16, I32, F32]>:$result);
  let assemblyFormat = [{
    `` $instruction $lhs `,` $rhs `,` $acc attr-dict
    `:` type($lhs) `into` type($acc)
  }];
}

#endif // MXQ_DIALECT_IR_VECTOROPS_TD
