//===- MxqToROCDL.h - Tile ops to AMD's instructions ------------*- C++ -*-===//

#ifndef MXQ_CONVERSION_MXQTOROCDL_MXQTOROCDL_H
#define MXQ_CONVERSION_MXQTOROCDL_MXQTOROCDL_H

#include "mxq/Codegen/GPU/TileLowering.h"

namespace mxq {

/// Adds a pattern for each tile op that `target` supports. `converter` must
/// expand fragments as a `gpugen::FragmentTypeConverter` does.
void populateMxqToROCDLPatterns(const mlir::TypeConverter &converter,
                                mlir::RewritePatternSet &patterns,
                                const GpuTarget &target);

} // namespace mxq

#endif // MXQ_CONVERSION_MXQTOROCDL_MXQTOROCDL_H
