mxq_library(MxqBackend
  SOURCES
    CodeCache.cpp
    LoadedCode.cpp
    MachineCode.cpp
    Toolchain.cpp
  LINKS MxqTarget)
target_compile_definitions(MxqBackend PRIVATE
  MXQ_LLVM_BIN="${LLVM_TOOLS_BINARY_DIR}" MXQ_VERSION="${PROJECT_VERSION}")
