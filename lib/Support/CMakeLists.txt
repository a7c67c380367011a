mxq_library(MxqSupport
  SOURCES
    FatalErrors.cpp
    Files.cpp
  LINKS MxqLLVM MxqRuntime)
