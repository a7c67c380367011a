"""Tensors that stay in their file until they are used."""

import math
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mxq import _native
from mxq._arrays import Array
from mxq._checkpoints.errors import make_checkpoint_error
from mxq._checkpoints.manifest import Entry
from mxq._checkpoints.stored_array import StoredArray
from mxq._devices import HOST
from mxq._tensor import Tensor

Value: TypeAlias = Tensor | Array
StoredValue: TypeAlias = Value | StoredArray


def read_value(value: StoredValue) -> Value:
    return value.read() if isinstance(value, StoredArray) else value


class StoredTensor(Tensor):
    """Reads its codes and scales when an operator first needs them, and then releases the file."""

    __slots__ = ("_entry", "_loaded", "_origin", "_readers")

    def __init__(
        self,
        origin: tuple[Path, str],
        entry: Entry,
        read_codes: Callable[[], Array],
        read_scales: Callable[[], Array],
        tensor_scale: Array | None,
    ) -> None:
        self._device_context, self._rule, self._origin, self._entry = (
            HOST,
            entry.rule,
            origin,
            entry,
        )
        self._readers: list[Callable[[], Any]] | None
        self._readers = [read_codes, read_scales, lambda: tensor_scale]
        self._loaded: list[_native.Tensor] = []
        if tensor_scale is None:
            return
        tensor_scale.flags.writeable = False
        if tensor_scale.shape != entry.shape[:-1][: tensor_scale.ndim]:
            problem = f"its tensor scale has the shape {tensor_scale.shape}"
            raise make_checkpoint_error(*origin, problem)
        if not (np.isfinite(tensor_scale) & (tensor_scale > 0)).all():
            raise make_checkpoint_error(*origin, "its tensor scale is not positive and finite")

    def __getattr__(self, name: str) -> _native.Tensor:
        if name != "_handle":
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        # A lock would stay held in a forked child. Threads that race all use the first copy.
        if (readers := self._readers) is not None:
            codes, scales, tensor_scale = (read() for read in readers)
            try:
                copy = Tensor.from_parts(codes, scales, self.format, self.shape, tensor_scale)
            except (TypeError, ValueError) as error:
                raise make_checkpoint_error(*self._origin, error) from error
            self._loaded.append(copy._handle)
            del self._loaded[1:]
        self._handle, self._readers = self._loaded[0], None
        return self._handle

    @property
    def format(self) -> str:
        return self._entry.format.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self._entry.shape

    @property
    def nbytes(self) -> int:
        if self._readers is None:
            return super().nbytes
        format = self._entry.format
        code_bytes, scale_count = map(math.prod, format.get_part_shapes(self.shape))
        scale_bytes = scale_count * -(-format.scale_bits // 8)
        return code_bytes + scale_bytes + getattr(self.tensor_scale, "nbytes", 0)

    def _read_part(self, part: int) -> Any:
        readers = self._readers
        return super()._read_part(part) if readers is None else readers[part]()


class LazyDict(dict[str, Any]):
    """Replaces each `StoredArray` with its contents when it is first accessed."""

    def __getitem__(self, name: str) -> Any:
        self[name] = value = read_value(super().__getitem__(name))
        return value

    def __iter__(self) -> Any:
        """With this overridden, `dict(self)`, `copy` and `|` go through `__getitem__`."""
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __ne__(self, other: object) -> bool:
        return not self == other

    # These are written in terms of `__getitem__`, where dict's own methods bypass it.
    __eq__ = MutableMapping.__eq__
    get = MutableMapping.get  # type: ignore[assignment]
    items = MutableMapping.items  # type: ignore[assignment]
    setdefault = MutableMapping.setdefault
    values = MutableMapping.values  # type: ignore[assignment]

    def pop(self, name: str, *default: Any) -> Any:
        return read_value(super().pop(name, *default))

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        return name, read_value(value)
