"""Compiles libraries ahead of time, and calls them through ctypes."""

import ctypes
import os
import subprocess
import sys
from ctypes import c_char, c_int, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np

from mxq_testing.paths import TOOLS_DIRECTORY
from mxq_testing.processes import run_command

OK, BAD_VALUE, OUT_OF_MEMORY, DEVICE_FAILURE, WRONG_CPU, WRONG_LAYOUT = 0, 1, 3, 5, 6, 7
Task = ctypes.CFUNCTYPE(None, c_void_p, c_int64)
ParallelFor = ctypes.CFUNCTYPE(None, c_void_p, Task, c_void_p, c_int64)
LIBRARY_SOURCE = """
!w = !mxq.tensor<?x96, nvfp4>
func.func @linear(%x: tensor<?x96xf32>, %w: !w) -> tensor<?x?xf32> {
  %q = mxq.quantize %x : tensor<?x96xf32> to !mxq.tensor<?x96, q8>
  %y = mxq.scaled_matmul %q, %w : !mxq.tensor<?x96, q8>, !w -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
func.func @memcpy(%x: tensor<?xf32>, %s: f32) -> (!mxq.tensor<?, mxfp4>, tensor<?xf32>, bf16) {
  %q = mxq.quantize %x : tensor<?xf32> to !mxq.tensor<?, mxfp4>
  %narrow = arith.truncf %s : f32 to bf16
  return %q, %x, %narrow : !mxq.tensor<?, mxfp4>, tensor<?xf32>, bf16
}
"""


class CallContext(ctypes.Structure):
    _fields_ = (
        ("device", c_int),
        ("stream", c_void_p),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("parallel_for", ParallelFor),
        ("pool", c_void_p),
        ("workspace_needed", c_size_t),
        ("error", c_char * 256),
    )


class PreparedWeights(ctypes.Structure):
    _fields_ = (
        ("layout", c_uint64),
        ("sizes", c_int64 * 8),
        ("parts", c_void_p * 3),
        ("bytes", c_size_t * 3),
        ("owner", c_void_p),
    )


def compile_library(directory, source=LIBRARY_SOURCE, target="cpu"):
    path = directory / "libmodel.so"
    run_command(
        TOOLS_DIRECTORY / "mxq-compile", "-", f"--target={target}", "-o", path, source=source
    )
    return path


def call_c_function(function, *arguments):
    def convert(value):
        if isinstance(value, np.ndarray):
            return c_void_p(value.ctypes.data)
        if isinstance(value, ctypes.Structure):
            return ctypes.byref(value)
        return c_int64(value) if isinstance(value, int) else value

    return function(*map(convert, arguments))


def run_library_script(path, settings, script):
    """Runs `script` in a new process that has loaded the library. Returns the driver's log."""
    start = f"""if True:
        import ctypes
        from ctypes import c_void_p
        from mxq_testing.aot import BAD_VALUE, OK, CallContext, PreparedWeights, call_c_function
        library = ctypes.CDLL({str(path)!r})
        context, weights = CallContext(0, 9), PreparedWeights()"""
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", start + script]
    return subprocess.check_output(command, env=environment, text=True)
