//===- LoadedCode.cpp - Compiles a module into this process ---------------===//

#include "mxq/Backend/MachineCode.h"
#include "mxq/Format/Array.h"
#include "mxq/Support/Error.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"

using namespace llvm;
using namespace mxq;

// LLVM calls these where a CPU cannot convert an f16, and only recent
// system libraries have them. The ABI passes an f16 in the low 16 bits of a
// float register.

static float extendHalf(float bits) {
  return Array::borrow({DType::F16, {}}, &bits).getFloat(0);
}

template <typename From>
static float truncateToHalf(From value) {
  float bits = 0;
  Array::borrow({DType::F16, {}}, &bits).setFloat(0, value);
  return bits;
}

static void defineSymbols(orc::JITDylib &library,
                          ArrayRef<LoadedCode::Symbol> symbols) {
  orc::SymbolMap map;
  for (auto [name, address] : symbols)
    map[library.getExecutionSession().intern(name)] = {
        orc::ExecutorAddr::fromPtr(address), JITSymbolFlags::Exported};
  cantFail(library.define(orc::absoluteSymbols(std::move(map))));
}

/// One linker serves all code, and is never destroyed, so that it outlasts it.
static orc::LLJIT &getLinker() {
  static orc::LLJIT *linker = [] {
    orc::LLJITBuilder builder;
    builder.setPlatformSetUp(orc::setUpInactivePlatform);
    std::unique_ptr<orc::LLJIT> jit = cantFail(builder.create());
    auto toAddress = [](auto *function) {
      return reinterpret_cast<void *>(function);
    };
    defineSymbols(*jit->getProcessSymbolsJITDylib(),
                  {{"__extendhfsf2", toAddress(extendHalf)},
                   {"__truncsfhf2", toAddress(truncateToHalf<float>)},
                   {"__truncdfhf2", toAddress(truncateToHalf<double>)}});
    return jit.release();
  }();
  return *linker;
}

/// Finds a missing function before the linker does, which would only log it.
static Error verifyCalleesExist(const Module &module,
                                ArrayRef<LoadedCode::Symbol> symbols) {
  orc::LLJIT &linker = getLinker();
  for (const Function &callee : module) {
    if (!callee.isDeclaration() || callee.isIntrinsic() || callee.use_empty() ||
        is_contained(make_first_range(symbols), callee.getName()))
      continue;
    if (errorToBool(
            linker.lookup(*linker.getProcessSymbolsJITDylib(), callee.getName())
                .takeError()))
      return makeError("@{0} is called, but defined neither in the module nor "
                       "in this process",
                       callee.getName());
  }
  return Error::success();
}

static std::string getEntryName(StringRef function) {
  return ("entry." + function).str();
}

/// Adds the `LoadedCode::Entry` of `callee`.
static void addEntry(Function &callee) {
  IRBuilder<> b(callee.getContext());
  auto *entry = Function::Create(
      FunctionType::get(b.getVoidTy(), b.getPtrTy(), /*isVarArg=*/false),
      Function::ExternalLinkage, getEntryName(callee.getName()),
      callee.getParent());
  // The callee may be inlined, and must keep any restriction of its features.
  for (StringRef name : {"target-cpu", "target-features", "tune-cpu"})
    if (callee.hasFnAttribute(name))
      entry->addFnAttr(callee.getFnAttribute(name));
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  auto loadSlot = [&](Type *type, size_t slot) {
    return b.CreateLoad(
        type, b.CreateConstGEP1_64(b.getInt64Ty(), entry->getArg(0), slot));
  };
  SmallVector<Value *> arguments;
  for (const Argument &argument : callee.args())
    arguments.push_back(loadSlot(argument.getType(), argument.getArgNo()));
  Value *result = b.CreateCall(&callee, arguments);
  if (!result->getType()->isVoidTy())
    b.CreateStore(result, loadSlot(b.getPtrTy(), arguments.size()));
  b.CreateRetVoid();

  // A function called `memcpy` must not override the C library's.
  callee.setLinkage(Function::InternalLinkage);
  callee.setName("body." + callee.getName());
}

Error LoadedCode::load(Module &module, TargetMachine &machine,
                       ArrayRef<std::string> functions,
                       ArrayRef<Symbol> symbols) {
  if (Error error = verifyCalleesExist(module, symbols))
    return error;
  for (const std::string &name : functions)
    addEntry(*module.getFunction(name));
  std::string object =
      compileCached(module, machine, CodeGenFileType::ObjectFile);

  orc::LLJIT &linker = getLinker();
  library = &cantFail(
      linker.createJITDylib(formatv("code.{0}", static_cast<void *>(this))));
  defineSymbols(*library, symbols);
  if (Error error = linker.addObjectFile(
          *library, MemoryBuffer::getMemBufferCopy(object)))
    return error;
  for (const std::string &name : functions) {
    Expected<orc::ExecutorAddr> address =
        linker.lookup(*library, getEntryName(name));
    if (!address)
      return address.takeError();
    entries.push_back(address->toPtr<Entry>());
  }
  return Error::success();
}

LoadedCode::~LoadedCode() {
  if (library)
    consumeError(getLinker().getExecutionSession().removeJITDylib(*library));
}
