"""ggml and ik_llama.cpp, through the C interface that they share."""

import ctypes
import importlib.util
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

F32, I32 = 0, 26
TYPES = {"mxfp4": 39, "nvfp4": 40}


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Engine:
    """A build of ggml. What it allocates lasts until `release`."""

    name = "ggml"
    formats: Sequence[str] = ("mxfp4", "nvfp4")

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        if not self.call("ggml_cpu_has_avx2", result=c_int):
            raise RuntimeError(f"{library} was built without AVX2, so its times are not comparable")
        self._backend = self.call("ggml_backend_cpu_init")
        self._allocations: list[tuple[c_void_p, c_void_p]] = []

    def call(self, name: str, *arguments: object, result: Any = c_void_p) -> Any:
        function = getattr(self._library, name)
        function.restype = result
        value = function(*arguments)
        return c_void_p(value) if result is c_void_p else value

    def set_threads(self, count: int) -> None:
        self.call("ggml_backend_cpu_set_n_threads", self._backend, count)
        self._workers = ThreadPoolExecutor(count)
        self._threads = count

    def load(self, blocks: Array, format: str, size_k: int, copies: int) -> list[c_void_p]:
        """Returns copies of the weights, in the engine's fastest layout for `format`."""
        raise NotImplementedError

    def make_matmul_calls(
        self, copies: Sequence[c_void_p], x: Array
    ) -> tuple[list[Callable[[], object]], Callable[[Array], Array]]:
        """Returns a call for each of `copies`, and a function that reads the first's result."""
        rows, size_k = x.shape
        context = self._new_context(len(copies))
        lhs = self._new_tensor(context, F32, rows, size_k)
        products = [self.call("ggml_mul_mat", context, copy, lhs) for copy in copies]
        self._allocate(context)
        self._write(lhs, x)

        return self._prepare(context, products)

    def make_expert_matmul_calls(
        self, copies: Sequence[c_void_p], x: Array, choices: Array
    ) -> tuple[list[Callable[[], object]], Callable[[Array], Array]]:
        """Like `make_matmul_calls`. `choices` has the expert indices of each token."""
        context = self._new_context(len(copies) + 2)
        lhs = self._new_tensor(context, F32, len(x), 1, x.shape[1])
        ids = self._new_tensor(context, I32, *choices.shape)
        products = [self.call("ggml_mul_mat_id", context, copy, lhs, ids) for copy in copies]
        self._allocate(context)
        self._write(lhs, x)
        self._write(ids, choices)
        return self._prepare(context, products)

    def _prepare(
        self, context: c_void_p, products: Sequence[c_void_p]
    ) -> tuple[list[Callable[[], object]], Callable[[Array], Array]]:
        calls: list[Callable[[], object]] = []
        for product in products:
            graph = self.call("ggml_new_graph_custom", context, c_size_t(16), c_bool(False))
            self.call("ggml_build_forward_expand", graph, product)
            calls.append(partial(self._library.ggml_backend_graph_compute, self._backend, graph))
            calls[-1]()

        def read(out: Array) -> Array:
            self.call("ggml_backend_tensor_get", products[0], *_get_buffer_arguments(out))
            return out

        return calls, read

    def quantize(self, format: str, x: Array, blocks: Array) -> None:
        self._convert_rows(f"quantize_row_{format}", x, blocks, x.shape[1])

    def dequantize(self, format: str, blocks: Array, out: Array) -> None:
        self._convert_rows(f"dequantize_row_{format}", blocks, out, out.shape[1])

    def _convert_rows(self, name: str, source: Array, target: Array, size_k: int) -> None:
        """ggml's converters are serial, so the rows are partitioned among the threads."""

        def convert(rows: Array, destination: Array) -> None:
            self.call(
                name,
                _get_buffer_arguments(rows)[0],
                _get_buffer_arguments(destination)[0],
                c_int64(len(rows) * size_k),
            )

        partitions = (np.array_split(array, self._threads) for array in (source, target))
        list(self._workers.map(convert, *partitions))

    def release(self, keep: int = 0) -> None:
        """Frees all but the first `keep` allocations."""
        while len(self._allocations) > keep:
            context, buffer = self._allocations.pop()
            self.call("ggml_backend_buffer_free", buffer)
            self.call("ggml_free", context)

    def _new_context(self, tensors: int) -> Any:
        return self.call("ggml_init", _InitParams(tensors * 2**14, None, True))

    def _new_tensor(self, context: c_void_p, type: int, *shape: int) -> Any:
        sizes = (c_int64 * len(shape))(*reversed(shape))
        return self.call("ggml_new_tensor", context, type, len(shape), sizes)

    def _allocate(self, context: c_void_p, kind: c_void_p | None = None) -> None:
        kind = kind or self.call("ggml_backend_cpu_buffer_type")
        buffer = self.call("ggml_backend_alloc_ctx_tensors_from_buft", context, kind)
        self._allocations.append((context, buffer))

    def _write(self, tensor: c_void_p, values: Array) -> None:
        self.call("ggml_backend_tensor_set", tensor, *_get_buffer_arguments(values))

    def _upload(
        self, blocks: Array, format: str, size_k: int, copies: int, kind: c_void_p | None = None
    ) -> list[c_void_p]:
        context = self._new_context(copies)
        shape = *blocks.shape[:-1], size_k
        tensors = [self._new_tensor(context, TYPES[format], *shape) for _ in range(copies)]
        self._allocate(context, kind)
        for tensor in tensors:
            self._write(tensor, blocks)
        return tensors


def _get_buffer_arguments(array: Array) -> tuple[c_void_p, c_size_t, c_size_t]:
    return c_void_p(array.ctypes.data), c_size_t(0), c_size_t(array.nbytes)


class Ggml(Engine):
    """The ggml that the llama-cpp-python package built for this machine."""

    def __init__(self) -> None:
        spec = importlib.util.find_spec("llama_cpp")
        if spec is None or spec.origin is None:
            raise RuntimeError("llama-cpp-python is not installed: run `make benchmark`")
        super().__init__(Path(spec.origin).parent / "lib" / "libggml-cpu.so")
        self._silence = ctypes.CFUNCTYPE(None)(lambda: None)
        self.call("ggml_log_set", self._silence, None)
        self.version = self.call("ggml_version", result=c_char_p).decode()

    def set_threads(self, count: int) -> None:
        super().set_threads(count)
        # Without a thread pool, the back end creates one for every call.
        parameters = ctypes.create_string_buffer(4096)
        self.call("ggml_threadpool_params_init", parameters, count)
        pool = self.call("ggml_threadpool_new", parameters)
        self.call("ggml_backend_cpu_set_threadpool", self._backend, pool)

    def load(self, blocks: Array, format: str, size_k: int, copies: int) -> list[c_void_p]:
        kind = self._find_repack_buffer_type() if format == "mxfp4" else None
        return self._upload(blocks, format, size_k, copies, kind)

    def _find_repack_buffer_type(self) -> c_void_p:
        """Returns the buffer type that repacks weights for the fast path. NVFP4 has none."""
        registry = self.call("ggml_backend_cpu_reg")
        address = self.call(
            "ggml_backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts"
        )
        list_kinds = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address.value)
        for kind in list_kinds(self.call("ggml_backend_reg_dev_get", registry, c_size_t(0))):
            if kind is None:
                break
            if b"REPACK" in self.call("ggml_backend_buft_name", c_void_p(kind), result=c_char_p):
                return c_void_p(kind)
        raise RuntimeError("this ggml cannot repack weights, so its times are not comparable")


class IkLlama(Engine):
    """ik_llama.cpp's fork of ggml, which has no NVFP4."""

    name = "ik_llama.cpp"
    formats = ("mxfp4",)

    def load(self, blocks: Array, format: str, size_k: int, copies: int) -> list[c_void_p]:
        tensors = self._upload(blocks, format, size_k, copies)
        for tensor in tensors:
            self.call("iqk_repack_tensor", tensor)
            # A tensor starts with its type, which repacking changes.
            if ctypes.cast(tensor, ctypes.POINTER(c_int))[0] == TYPES[format]:
                raise RuntimeError("ik_llama.cpp cannot repack MXFP4, so times are not comparable")
        return tensors
