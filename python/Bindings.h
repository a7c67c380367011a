//===- Bindings.h - The parts of the module mxq._native ---------*- C++ -*-===//

#ifndef MXQ_PYTHON_BINDINGS_H
#define MXQ_PYTHON_BINDINGS_H

#include "mxq-c/mxq.h"

#include <nanobind/nanobind.h>

namespace mxq::python {

/// Calls into mxq without the interpreter's lock, and raises its error.
template <typename Call>
void runOrRaise(Call call) {
  MxqStatus status = [&] {
    nanobind::gil_scoped_release release;
    return call();
  }();
  if (status == MxqStatusOk)
    return;
  // A signal's handler has raised its own.
  if (status == MxqStatusInterrupted)
    nanobind::raise_python_error();
  // In the order of MxqStatus.
  PyObject *const types[] = {
      nullptr,           PyExc_ValueError,     PyExc_TypeError,
      PyExc_MemoryError, PyExc_AssertionError, PyExc_RuntimeError};
  PyErr_Format(types[status], "%s", mxqGetLastError());
  nanobind::raise_python_error();
}

/// The threads, the signals and the tools.
void bindProcess(nanobind::module_ &module);
void bindTranspose(nanobind::module_ &module);

} // namespace mxq::python

#endif // MXQ_PYTHON_BINDINGS_H
