//===- MxqOps.td - Every op of the dialect -----------------*- tablegen -*-===//

#ifndef MXQ_DIALECT_IR_MXQOPS_TD
#define MXQ_DIALECT_IR_MXQOPS_TD

include "mxq/Dialect/IR/CheckOps.td"
include "mxq/Dialect/IR/CodeOps.td"
include "mxq/Dialect/IR/FusionOps.td"
include "mxq/Dialect/IR/PartOps.td"
include "mxq/Dialect/IR/TensorOps.td"
include "mxq/Dialect/IR/TileTypes.td"
include "mxq/Dialect/IR/VectorOps.td"

#endif // MXQ_DIALECT_IR_MXQOPS_TD
