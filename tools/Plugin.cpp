//===- Plugin.cpp - The dialect and its passes, as an mlir-opt plugin -----===//

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mxq/Pipelines/Pipelines.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mxq", MXQ_VERSION,
          [](mlir::DialectRegistry *registry) {
            mxq::registerDialects(*registry);
            mxq::registerPasses();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mxq", MXQ_VERSION, mxq::registerPasses};
}
