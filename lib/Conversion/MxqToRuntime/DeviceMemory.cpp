//===- DeviceMemory.cpp - The host's accesses to device memory ------------===//

#include "RuntimeCalls.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mxq/Codegen/GPU/Kernels.h"
#include "mxq/Runtime/Call.h"

using namespace mlir;
using namespace mxq;

static Value getAlignedAddress(Emitter &b, Value buffer) {
  return memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
}

static int64_t getElementStride(Value buffer) {
  // LLVM pads an i24 to 4 bytes in an array.
  return static_cast<int64_t>(llvm::PowerOf2Ceil(
      DataLayout().getTypeSize(getElementTypeOrSelf(buffer))));
}

static void readThroughRuntime(memref::LoadOp load, SymbolTable &symbols) {
  Emitter b(load);
  Value buffer = load.getMemRef();
  auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
  Expr offset = b(metadata.getOffset());
  for (auto [index, stride] :
       llvm::zip_equal(load.getIndices(), metadata.getStrides()))
    offset = offset + b(index) * b(stride);
  int64_t bytes = getElementStride(buffer);
  Expr slot = b.storeSlots({0});
  callRuntime(
      b, symbols, runtime::kReadSymbol,
      Emitter::unwrap({slot, b(getAlignedAddress(b, buffer)) + offset * bytes,
                       b.index(bytes)}));
  Type type = load.getType();
  Expr value =
      b(LLVM::LoadOp::create(b, type.isIndex() ? b.getI64Type() : type, slot));
  load.replaceAllUsesWith(Value(value.convertSigned(type)));
  load.erase();
}

static void useDeviceCopy(memref::GetGlobalOp global, SymbolTable &symbols) {
  SmallVector<OpOperand *> uses =
      llvm::to_vector(llvm::make_pointer_range(global->getUses()));
  Emitter b(global->getNextNode());
  MemRefType type = global.getType();
  Expr bytes = b.index(type.getNumElements() * getElementStride(global));
  Value copy = callRuntime(b, symbols, runtime::kConstantSymbol,
                           {getAlignedAddress(b, global), bytes},
                           b.getType<LLVM::LLVMPointerType>())
                   .getResult(0);
  Value descriptor = MemRefDescriptor::fromStaticShape(
      b, b.getLoc(), LLVMTypeConverter(b.getContext()), type, copy);
  Value buffer =
      UnrealizedConversionCastOp::create(b, type, descriptor).getResult(0);
  for (OpOperand *use : uses)
    use->set(buffer);
}

void mxq::lowerDeviceAccesses(ModuleOp module, SymbolTable &symbols) {
  module.walk([&](memref::LoadOp load) {
    if (!gpugen::isHostMemory(load.getMemRef()))
      readThroughRuntime(load, symbols);
  });
  module.walk(
      [&](memref::GetGlobalOp global) { useDeviceCopy(global, symbols); });
}
