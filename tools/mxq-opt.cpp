//===- mxq-opt.cpp - Runs passes on MLIR files ----------------------------===//

#include "Tools.h"

int main(int argc, char **argv) { return mxq::runOptTool(argc, argv); }
