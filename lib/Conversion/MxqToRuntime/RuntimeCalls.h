//===- RuntimeCalls.h - Calling the runtime from a module -------*- C++ -*-===//

#ifndef MXQ_LIB_CONVERSION_MXQTORUNTIME_RUNTIMECALLS_H
#define MXQ_LIB_CONVERSION_MXQTORUNTIME_RUNTIMECALLS_H

#include "Checks.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mxq/Builder/Emitter.h"
#include "mxq/Target/GpuTarget.h"

namespace mxq {

/// Calls `name`, which is declared if need be.
mlir::func::CallOp callRuntime(Emitter &b, mlir::SymbolTable &symbols,
                               llvm::StringRef name, mlir::ValueRange arguments,
                               mlir::TypeRange results = {});

/// The values that the body of `loop` needs from outside, constants aside.
llvm::SmallVector<mlir::Value> findCaptures(mlir::scf::ParallelOp loop);
/// Moves that body to the end of `function`, where `replacements` stand for
/// `captures`. The loop is left empty, to be erased.
void moveBody(mlir::scf::ParallelOp loop, mlir::func::FuncOp function,
              llvm::ArrayRef<mlir::Value> captures,
              mlir::ValueRange replacements);

/// Makes the host read device memory, and find its constants there, through
/// the runtime. `module` must hold no kernel.
void lowerDeviceAccesses(mlir::ModuleOp module, mlir::SymbolTable &symbols);
/// Moves every kernel to one nested module, and launches them through the
/// runtime. It lowers the host's accesses too.
mlir::LogicalResult lowerDeviceCode(mlir::ModuleOp module,
                                    mlir::SymbolTable &symbols,
                                    CheckLowering &checks,
                                    const GpuTarget &target);

} // namespace mxq

#endif // MXQ_LIB_CONVERSION_MXQTORUNTIME_RUNTIMECALLS_H
