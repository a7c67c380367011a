"""Other compilers of a scaled matmul: upstream MLIR, IREE and JAX."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import iree.compiler
import iree.runtime
import jax
import ml_dtypes
import numpy as np
from workloads import Array, unpack_fp4_codes

import mxq
from mxq_testing.paths import find_llvm_tool
from mxq_testing.processes import run_command

Candidate = Callable[[], Array]

UPSTREAM_PASSES = (
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--arith-expand=include-f4e2m1=true include-f8e8m0=true",
    "--convert-scf-to-cf",
    "--convert-func-to-llvm=use-bare-ptr-memref-call-conv",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)


def compile_with_upstream(source: str, x: mxq.Tensor, w: mxq.Tensor, directory: Path) -> Candidate:
    """Compiles with upstream's passes, and then with clang -O3."""
    lowered = run_command(find_llvm_tool("mlir-opt"), *UPSTREAM_PASSES, source=source).stdout
    module = run_command(
        find_llvm_tool("mlir-translate"), "--mlir-to-llvmir", source=lowered
    ).stdout
    library = directory / f"upstream{x.shape[0]}.so"
    flags = "-O3", "-march=native", "-shared", "-fPIC", "-w", "-xir", "-"
    run_command(find_llvm_tool("clang"), *flags, "-o", library, source=module)
    function = ctypes.CDLL(str(library)).matmul
    out = np.empty((x.shape[0], w.shape[0]), np.float32)
    arrays = unpack_fp4_codes(x), unpack_fp4_codes(w), x.scales, w.scales, out

    def call() -> Array:
        out.fill(0)
        function(*(ctypes.c_void_p(each.ctypes.data) for each in arrays))
        return out

    return call


def compile_with_iree(source: str, types: list[str], x: mxq.Tensor, w: mxq.Tensor) -> Candidate:
    """IREE's runtime has no narrow floats, so a wrapper takes bytes and casts to `types`."""
    arrays = x.codes, w.codes, x.scales, w.scales
    storage_types = [f"tensor<{'x'.join(map(str, each.shape))}xi8>" for each in arrays]
    casts = "".join(
        f"%c{i} = flow.tensor.bitcast %a{i} : {storage_type} -> {types[i]}\n"
        for i, storage_type in enumerate(storage_types)
    )
    wrapper = f"""
      func.func @main({", ".join(f"%a{i}: {each}" for i, each in enumerate(storage_types))})
          -> {types[4]} {{
        {casts}
        %zero = arith.constant dense<0.0> : {types[4]}
        %y = call @matmul(%c0, %c1, %c2, %c3, %zero) : ({", ".join(types)}) -> {types[4]}
        return %y : {types[4]}
      }}"""
    binary = iree.compiler.compile_str(
        source.replace("func.func @", "func.func private @") + wrapper,
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"],
    )
    config = iree.runtime.Config("local-task")
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, binary)
    main = iree.runtime.load_vm_module(module, config).main
    loaded = [iree.runtime.asdevicearray(config.device, each.view(np.int8)) for each in arrays]
    return lambda: np.asarray(main(*loaded).to_host())


def compile_with_jax(x: mxq.Tensor, w: mxq.Tensor) -> Candidate:
    def scaled_dot(lhs: Array, rhs: Array, lhs_scale: Array, rhs_scale: Array) -> object:
        return jax.lax.scaled_dot(
            lhs,
            rhs,
            lhs_scale=lhs_scale,
            rhs_scale=rhs_scale,
            dimension_numbers=(((1,), (1,)), ((), ())),
            preferred_element_type=np.float32,
        )

    elements = [unpack_fp4_codes(each).view(ml_dtypes.float4_e2m1fn) for each in (x, w)]
    scales = [each.scales.view(ml_dtypes.float8_e8m0fnu) for each in (x, w)]
    loaded, compiled = jax.device_put(elements + scales), jax.jit(scaled_dot)
    return lambda: np.asarray(compiled(*loaded))
