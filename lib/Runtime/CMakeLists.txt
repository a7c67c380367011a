find_package(Threads REQUIRED)

# Separate objects, so that a compiled library links only those that it calls.
mxq_library(MxqRuntime NO_UNITY
  SOURCES
    Call.cpp
    CpuFeatures.cpp
    Driver.cpp
    DriverDevice.cpp
    ExternalMemory.cpp
    HostMemory.cpp
    Interrupt.cpp
    LibraryCall.cpp
    Symbols.cpp
    TensorMap.cpp
    ThreadPool.cpp
    UsableCpus.cpp
  LINKS Threads::Threads ${CMAKE_DL_LIBS})
# ExternalMemory.cpp needs RTTI, whatever flags a host's build has.
target_compile_options(MxqRuntime PRIVATE -frtti)
