// Tiles the result of a layer, and computes each tile from the floats in one loop:
//   mxq-opt layer.mlir --mxq-decompose --canonicalize \
//       --transform-preload-library=transform-library-paths=tile.mlir --transform-interpreter
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.structured.match ops{["mxq.contract"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:2 = transform.structured.fuse %matmul tile_sizes [16, 1024]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
