//===- Files.cpp - Atomic file writes -------------------------------------===//

#include "mxq/Support/Files.h"

#include "mxq/Support/Error.h"
#include "llvm/Support/FileUtilities.h"

using namespace llvm;

Error mxq::replaceFile(StringRef path, function_ref<Error(StringRef)> write,
                       unsigned mode) {
  if (bool isOther = false; !sys::fs::is_other(path, isOther) && isOther)
    return makeError("'{0}' is not an ordinary file", path);
  SmallString<128> temporary;
  if (std::error_code code =
          sys::fs::createUniqueFile(path + ".%%%%%%.tmp", temporary, mode))
    return createFileError(path, code);
  FileRemover remover(temporary);
  if (Error error = write(temporary))
    return error;
  std::error_code code = sys::fs::rename(temporary, path);
  return code ? createFileError(path, code) : Error::success();
}

Error mxq::writeFileAtomically(StringRef path,
                               function_ref<void(raw_pwrite_stream &)> write,
                               unsigned mode) {
  return replaceFile(
      path,
      [&](StringRef temporary) {
        std::error_code code;
        raw_fd_ostream stream(temporary, code);
        if (!code) {
          write(stream);
          stream.close();
          code = stream.error();
          stream.clear_error();
        }
        return code ? createFileError(path, code) : Error::success();
      },
      mode);
}
