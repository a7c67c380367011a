//===- CodeCache.cpp - Machine code, kept on disk -------------------------===//
//
// An entry's name is a hash of all inputs to LLVM, and its contents start with
// a checksum. It is written atomically, so processes need no lock.
//
//===----------------------------------------------------------------------===//

#include "mxq/Backend/MachineCode.h"
#include "mxq/Support/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Target/TargetMachine.h"

#include <unistd.h>

using namespace llvm;
using namespace mxq;

static constexpr uint64_t kMaxCacheBytes = 256 << 20;
/// A larger module holds weights, which should not be copied to the cache.
static constexpr size_t kMaxModuleBytes = 1 << 20;

static const sys::fs::perms kSharedWrite =
    sys::fs::group_write | sys::fs::others_write;

/// Cached code gets run, so only this user may be able to write it.
template <typename File>
static bool isPrivate(const File &file) {
  sys::fs::file_status status;
  return !sys::fs::status(file, status) && status.getUser() == geteuid() &&
         !(status.permissions() & kSharedWrite);
}

/// Creates the directory if it does not exist.
static std::optional<std::string> findCacheDirectory() {
  SmallString<128> directory;
  if (std::optional<std::string> configured =
          sys::Process::GetEnv("MXQ_CACHE_DIR"))
    directory = *configured;
  else if (sys::path::cache_directory(directory))
    sys::path::append(directory, "mxq");
  if (directory.empty() ||
      sys::fs::create_directories(directory, /*IgnoreExisting=*/true,
                                  sys::fs::owner_all) ||
      !isPrivate(directory))
    return std::nullopt;
  return std::string(directory);
}

static std::string hashFields(ArrayRef<StringRef> fields) {
  BLAKE3 hasher;
  for (StringRef field : fields) {
    hasher.update(utostr(field.size()) + ":");
    hasher.update(field);
  }
  return toHex(hasher.final(), /*LowerCase=*/true);
}

/// Empty if the module is not to be cached.
static std::string computeKey(const Module &module,
                              const TargetMachine &machine,
                              CodeGenFileType kind) {
  std::string bitcode;
  raw_string_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream);
  if (bitcode.size() > kMaxModuleBytes)
    return "";
  return hashFields({MXQ_VERSION, LLVM_VERSION_STRING,
                     machine.getTargetTriple().str(), machine.getTargetCPU(),
                     machine.getTargetFeatureString(),
                     utostr(static_cast<unsigned>(machine.getOptLevel())),
                     utostr(static_cast<unsigned>(kind)), bitcode});
}

static std::optional<std::string> readEntry(StringRef path, StringRef key) {
  std::optional<sys::fs::file_t> descriptor =
      expectedToOptional(sys::fs::openNativeFileForRead(path));
  if (!descriptor)
    return std::nullopt;
  auto file = MemoryBuffer::getOpenFile(*descriptor, path, /*FileSize=*/-1,
                                        /*RequiresNullTerminator=*/false,
                                        /*IsVolatile=*/true);
  // The open file, since a path could be redirected after its check.
  bool isTrusted = isPrivate(*descriptor);
  if (sys::fs::closeFile(*descriptor) || !file || !isTrusted)
    return std::nullopt;
  auto [checksum, code] = (*file)->getBuffer().split('\n');
  return checksum == hashFields({key, code}) ? std::optional(code.str())
                                             : std::nullopt;
}

std::string mxq::compileCached(Module &module, TargetMachine &machine,
                               CodeGenFileType kind) {
  auto compile = [&] {
    optimize(module, machine);
    return emitCode(module, machine, kind);
  };
  std::optional<std::string> directory = findCacheDirectory();
  std::string key = directory ? computeKey(module, machine, kind) : "";
  if (key.empty())
    return compile();
  // LLVM prunes only files with this prefix.
  std::string path = *directory + "/llvmcache-" + key;
  if (std::optional<std::string> code = readEntry(path, key))
    return *code;

  std::string code = compile();
  // A cache that cannot be written to only costs time.
  auto writeEntry = [&](raw_ostream &out) {
    out << hashFields({key, code}) << '\n' << code;
  };
  if (errorToBool(writeFileAtomically(
          path, writeEntry, sys::fs::owner_read | sys::fs::owner_write)))
    return code;
  CachePruningPolicy policy;
  policy.Expiration = std::chrono::seconds(0);
  policy.MaxSizeBytes = kMaxCacheBytes;
  pruneCache(*directory, policy);
  return code;
}
