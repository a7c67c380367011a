# Defines the interface targets MxqLLVM and MxqMLIR, which link one of: the
# shared libraries, the component libraries, or every archive (for the wheel).

set(llvm_components Analysis BitReader BitWriter CodeGen Core MC OrcJIT Passes
  ScalarOpts Support Target TargetParser TransformUtils)
foreach(target IN LISTS MXQ_LLVM_TARGETS)
  list(APPEND llvm_components ${target}CodeGen ${target}Desc ${target}Info)
endforeach()
list(TRANSFORM llvm_components PREPEND LLVM)

set(mlir_components
  AffineDialect AffineToStandard AffineTransforms AffineUtils AMDGPUDialect Analysis
  ArithDialect ArithToLLVM ArithTransforms ArithUtils ArithValueBoundsOpInterfaceImpl
  BufferizationDialect BufferizationPipelines BufferizationToMemRef
  BufferizationTransforms BuiltinToLLVMIRTranslation BytecodeReader ControlFlowDialect
  ControlFlowToLLVM ControlFlowTransforms ConvertToLLVMPass FuncDialect
  FuncInlinerExtension FuncToLLVM FuncTransforms GPUDialect GPUTransforms IndexDialect
  IndexToLLVM IR LinalgDialect LinalgTransforms LLVMCommonConversion LLVMDialect
  LLVMToLLVMIRTranslation MathDialect MathToLibm MathToLLVM MathTransforms MemRefDialect
  MemRefToLLVM MemRefTransforms NVGPUDialect NVVMDialect NVVMToLLVM
  NVVMToLLVMIRTranslation Parser Pass ReconcileUnrealizedCasts ROCDLDialect
  ROCDLToLLVMIRTranslation SCFDialect SCFToControlFlow SCFTransforms TargetLLVMIRExport
  TensorDialect TensorInferTypeOpInterfaceImpl TensorTilingInterfaceImpl TensorToLinalg
  TensorTransforms TosaDialect TosaToArith TosaToLinalg TosaToSCF TosaToTensor
  TosaTransforms Transforms TransformUtils UBDialect UBToLLVM VectorDialect VectorToLLVM
  VectorToSCF VectorTransforms)
list(TRANSFORM mlir_components PREPEND MLIR)

# A host that builds MLIR links its components, and a process must not hold a
# second copy of them.
if(MXQ_MLIR_IN_TREE OR NOT TARGET MLIR)
  set(MXQ_LINK_COMPONENTS ON)
endif()

add_library(MxqLLVM INTERFACE)
add_library(MxqMLIR INTERFACE)
target_link_libraries(MxqMLIR INTERFACE MxqLLVM)
if(MXQ_STATIC_LLVM)
  set(MXQ_LINK_COMPONENTS OFF)
  # The packages' own "static" targets link the shared libraries too.
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a
    ${LLVM_LIBRARY_DIR}/libPolly*.a)
  list(FILTER archives EXCLUDE REGEX "TableGen|Tblgen|Test")
  list(JOIN archives "," archives)
  target_link_libraries(MxqLLVM INTERFACE "$<LINK_GROUP:RESCAN,${archives}>" z zstd)
elseif(MXQ_LINK_COMPONENTS)
  target_link_libraries(MxqMLIR INTERFACE ${mlir_components})
  # MLIR's components link libLLVM.so if LLVM was configured so.
  if(LLVM_LINK_LLVM_DYLIB)
    target_link_libraries(MxqLLVM INTERFACE LLVM)
  else()
    target_link_libraries(MxqLLVM INTERFACE ${llvm_components})
  endif()
else()
  target_link_libraries(MxqLLVM INTERFACE LLVM)
  target_link_libraries(MxqMLIR INTERFACE MLIR)
endif()

# The usage requirements of a host in the same build. MxqConfig.cmake sets them
# for the installed package.
target_include_directories(MxqLLVM SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include;${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS}>")
target_compile_features(MxqLLVM INTERFACE cxx_std_23)
# A class that derives from one of LLVM's must agree with it on RTTI.
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(MxqLLVM INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
mxq_export_library(MxqLLVM)
mxq_export_library(MxqMLIR)

# MLIR's own C interface, for users of mxq-c/dialect.h. libMLIR.so lacks it, and
# the target MLIRCAPIIR would link a second copy of the rest of MLIR.
add_library(MxqMLIRCAPI INTERFACE)
if(MXQ_LINK_COMPONENTS)
  target_link_libraries(MxqMLIRCAPI INTERFACE MLIRCAPIIR)
elseif(NOT MXQ_STATIC_LLVM)
  target_link_libraries(MxqMLIRCAPI INTERFACE ${LLVM_LIBRARY_DIR}/libMLIRCAPIIR.a)
endif()
target_link_libraries(MxqMLIRCAPI INTERFACE MxqMLIR)
mxq_export_library(MxqMLIRCAPI)
