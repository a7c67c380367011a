//===- mxq-run.cpp - Runs, checks and times a function --------------------===//

#include "Tools.h"

int main(int argc, char **argv) { return mxq::runRunTool(argc, argv); }
