//===- Pipelines.h - The order of passes for each target --------*- C++ -*-===//

#ifndef MXQ_PIPELINES_PIPELINES_H
#define MXQ_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassManager.h"
#include "mxq/Pipelines/Options.h"

namespace mxq {

// `--mxq-lower` runs the import, planning and lowering pipelines in that order.

/// `--mxq-import`: runs the importers, and leaves no narrow float.
void buildImportPipeline(mlir::OpPassManager &pm, const LowerOptions &options);
/// `--mxq-planning-pipeline`: selects schedules and layouts, and inserts the
/// run-time checks. Signatures are then final, in terms of `!mxq.tensor`.
void buildPlanningPipeline(mlir::OpPassManager &pm,
                           const LowerOptions &options);
/// `--mxq-lowering-pipeline`: decomposes, bufferizes and generates kernels,
/// then runs the finishing pipeline.
void buildLoweringPipeline(mlir::OpPassManager &pm,
                           const LowerOptions &options);
/// `--mxq-finishing-pipeline`: lowers a module whose kernels are generated to
/// the LLVM dialect.
void buildFinishingPipeline(mlir::OpPassManager &pm,
                            const LowerOptions &options);

/// Adds mxq, and the upstream dialects and interfaces that its pipelines use.
void registerDialects(mlir::DialectRegistry &registry);
/// Registers mxq's passes and pipelines by name. It is idempotent.
void registerPasses();

} // namespace mxq

#endif // MXQ_PIPELINES_PIPELINES_H
