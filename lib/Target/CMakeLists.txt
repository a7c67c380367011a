mxq_library(MxqTarget
  SOURCES
    CpuTarget.cpp
    FragmentLayout.cpp
    GemmConfig.cpp
    GemmSelection.cpp
    GpuTarget.cpp
    LlvmTarget.cpp
    MmaAtom.cpp
  LINKS MxqFormat)
