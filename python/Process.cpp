//===- Process.cpp - Bindings for threads, signals and the tools ----------===//

#include "Bindings.h"
#include "Tools.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;
using namespace mxq;

/// `torch_parallel_for`, of PyTorch's stable C interface.
using TorchParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain,
                                     void (*body)(int64_t, int64_t, void *),
                                     void *context);

static void runOnTorchThreads(void *function, MxqTask task, void *captures,
                              int64_t count) {
  auto runRange = [&](int64_t begin, int64_t end) {
    for (; begin < end; ++begin)
      task(captures, begin);
  };
  auto body = [](int64_t begin, int64_t end, void *context) {
    (*static_cast<decltype(runRange) *>(context))(begin, end);
  };
  reinterpret_cast<TorchParallelFor>(function)(0, count, 1, body, &runRange);
}

static void borrowTorchThreads(uintptr_t function) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python holds it as a number.
  mxqBorrowThreads(runOnTorchThreads, reinterpret_cast<void *>(function));
}

/// Python handles signals on this thread alone.
static unsigned long mainThread;

static bool didSignalRaise() {
  if (PyThread_get_thread_ident() != mainThread)
    return false;
  nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

static int runTool(const std::string &name,
                   const std::vector<nb::bytes> &arguments,
                   const nb::bytes &runtime) {
  std::vector<char *> argv = {const_cast<char *>(name.c_str())};
  for (const nb::bytes &argument : arguments)
    argv.push_back(const_cast<char *>(argument.c_str()));
  int argc = static_cast<int>(argv.size());
  argv.push_back(nullptr);
  if (name == "mxq-compile")
    return runCompileTool(argc, argv.data(), runtime.c_str());
  return (name == "mxq-run" ? runRunTool : runOptTool)(argc, argv.data());
}

void python::bindProcess(nb::module_ &module) {
  mainThread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  mxqSetInterruptCheck(didSignalRaise);
  module.def("get_num_threads", mxqGetNumThreads);
  module.def("set_num_threads", [](int64_t count) {
    runOrRaise([&] { return mxqSetNumThreads(count); });
  });
  module.def("borrow_torch_threads", borrowTorchThreads);
  module.def("run_tool", runTool);
}
