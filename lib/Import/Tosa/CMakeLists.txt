mxq_library(MxqImportTosa USES_MLIR
  SOURCES TosaToMxq.cpp
  LINKS MxqImportCommon)
