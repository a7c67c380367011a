//===- Npy.h - NumPy's .npy files -------------------------------*- C++ -*-===//

#ifndef MXQ_TOOLS_NPY_H
#define MXQ_TOOLS_NPY_H

#include "mxq/Format/Array.h"

namespace mxq {

/// Reads either byte order and either axis order. Two-byte void elements, which
/// is how NumPy saves bf16, are read as bf16.
llvm::Expected<Array> decodeNpy(llvm::StringRef file);
/// What comes before the array's bytes.
std::string encodeNpyHeader(const Array &array);

} // namespace mxq

#endif // MXQ_TOOLS_NPY_H
