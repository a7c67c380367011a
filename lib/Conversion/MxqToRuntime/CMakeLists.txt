mxq_library(MxqToRuntime USES_MLIR
  SOURCES
    CInterface.cpp
    Checks.cpp
    DeviceCode.cpp
    DeviceMemory.cpp
    MxqToRuntime.cpp
    OwnResults.cpp
    RuntimeCalls.cpp
    VerifyLowered.cpp
  LINKS MxqCodegenGPU MxqExpandUpstream)
