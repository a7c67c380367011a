//===- AllOps.td - Every op, for the reference -------------*- tablegen -*-===//

include "mxq/Dialect/IR/MxqOps.td"
include "mxq/Dialect/IR/TileOps.td"
