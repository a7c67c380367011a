//===- CHeader.h - The C declarations of a library --------------*- C++ -*-===//

#ifndef MXQ_LIB_COMPILER_AOT_CHEADER_H
#define MXQ_LIB_COMPILER_AOT_CHEADER_H

#include "mxq/Compiler/Jit/Function.h"

namespace mxq {

struct CParameter {
  std::string type;
  std::string name;
  AbiField field;
};

struct CFunction {
  CFunction(const Function &function, llvm::StringRef prefix);

  std::string name;
  /// The parameters after the `MxqContext *`.
  std::vector<CParameter> parameters;
  std::string comment;
  bool returnsPrepared = false;
};

/// `text`, with an underscore for each character that C does not allow.
std::string toIdentifier(llvm::StringRef text);
std::string getReleaseName(llvm::StringRef prefix);
std::string writeHeader(llvm::ArrayRef<CFunction> functions,
                        llvm::StringRef prefix, llvm::StringRef target);

} // namespace mxq

#endif // MXQ_LIB_COMPILER_AOT_CHEADER_H
