//===- Dialects.cpp - The dialects that mxq compiles ----------------------===//
//
// Naming these, and not all of upstream's, keeps a static link small.
//
//===----------------------------------------------------------------------===//

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/ControlFlow/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/ControlFlow/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/AllInterfaces.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/Transforms/AllocationOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/Transforms/BufferViewFlowOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Dialect/Vector/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Vector/Transforms/SubsetOpInterfaceImpl.h"
#include "mxq/Conversion/MxqToVector/Patterns.h"
#include "mxq/Dialect/Transforms/Passes.h"
#include "mxq/Pipelines/Pipelines.h"

using namespace mlir;

void mxq::registerDialects(DialectRegistry &registry) {
  registry.insert<MxqDialect, affine::AffineDialect, arith::ArithDialect,
                  bufferization::BufferizationDialect, cf::ControlFlowDialect,
                  func::FuncDialect, gpu::GPUDialect, index::IndexDialect,
                  linalg::LinalgDialect, LLVM::LLVMDialect, math::MathDialect,
                  memref::MemRefDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect,
                  scf::SCFDialect, tensor::TensorDialect, tosa::TosaDialect,
                  ub::UBDialect, vector::VectorDialect>();
  for (void (*addInterfaces)(DialectRegistry &) : {
           mxq::registerBufferizableOpInterfaceExternalModels,
           mxq::registerCpuInstructionDialects,
           mxq::registerTilingInterfaceExternalModels,
           affine::registerValueBoundsOpInterfaceExternalModels,
           arith::registerBufferDeallocationOpInterfaceExternalModels,
           arith::registerBufferizableOpInterfaceExternalModels,
           arith::registerBufferViewFlowOpInterfaceExternalModels,
           arith::registerConvertArithToLLVMInterface,
           arith::registerValueBoundsOpInterfaceExternalModels,
           bufferization::func_ext::
               registerBufferizableOpInterfaceExternalModels,
           cf::registerBufferDeallocationOpInterfaceExternalModels,
           cf::registerBufferizableOpInterfaceExternalModels,
           cf::registerConvertControlFlowToLLVMInterface,
           func::registerInlinerExtension,
           index::registerConvertIndexToLLVMInterface,
           linalg::registerAllDialectInterfaceImplementations,
           memref::registerAllocationOpInterfaceExternalModels,
           memref::registerBufferViewFlowOpInterfaceExternalModels,
           memref::registerValueBoundsOpInterfaceExternalModels,
           registerConvertFuncToLLVMInterface,
           registerConvertMathToLLVMInterface,
           registerConvertMemRefToLLVMInterface,
           registerConvertNVVMToLLVMInterface,
           scf::registerBufferDeallocationOpInterfaceExternalModels,
           scf::registerBufferizableOpInterfaceExternalModels,
           scf::registerValueBoundsOpInterfaceExternalModels,
           tensor::registerBufferizableOpInterfaceExternalModels,
           tensor::registerInferTypeOpInterfaceExternalModels,
           tensor::registerSubsetOpInterfaceExternalModels,
           tensor::registerValueBoundsOpInterfaceExternalModels,
           ub::registerConvertUBToLLVMInterface,
           vector::registerBufferizableOpInterfaceExternalModels,
           vector::registerConvertVectorToLLVMInterface,
           vector::registerSubsetOpInterfaceExternalModels,
       })
    addInterfaces(registry);
}
