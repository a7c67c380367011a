//===- Passes.h - Importers of other dialects -------------------*- C++ -*-===//

#ifndef MXQ_IMPORT_PASSES_H
#define MXQ_IMPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mxq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "mxq/Import/Passes.h.inc"

} // namespace mxq

#endif // MXQ_IMPORT_PASSES_H
