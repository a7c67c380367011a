//===- AllPasses.td - Every pass, for the reference --------*- tablegen -*-===//

include "mxq/Conversion/Passes.td"
include "mxq/Dialect/Transforms/Passes.td"
include "mxq/Import/Passes.td"
