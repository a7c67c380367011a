"""A program representation that can be printed, run and shrunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import mxq

MLIR_ELEMENT_TYPES = {
    "float32": "f32",
    "bfloat16": "bf16",
    "float16": "f16",
    "uint8": "i8",
    "bool": "i1",
}
MLIR_ELEMENT_TYPES |= {"int32": "i32", "int64": "i64"}


@dataclass(frozen=True)
class Type:
    """`sizes` has None where the IR has `?`."""

    shape: tuple
    sizes: tuple
    dtype: str | None = None
    format: str | None = None
    scale_dims: int = 0
    layout: str | None = None

    def __str__(self):
        sizes = ["?" if size is None else str(size) for size in self.sizes]
        if self.format is None:
            return f"tensor<{'x'.join([*sizes, MLIR_ELEMENT_TYPES[self.dtype]])}>"
        extras = f", scale_dims = {self.scale_dims}" * bool(self.scale_dims)
        extras += f", layout = #mxq.{self.layout}" * bool(self.layout)
        return f"!mxq.tensor<{'x'.join(sizes)}, {self.format}{extras}>"


@dataclass(frozen=True)
class Step:
    """An argument, which has `data`, or ops, with a NumPy `model` if the reference has none."""

    name: str
    type: Type
    text: str = ""
    operands: tuple = ()
    model: Callable | None = None
    # For an !mxq.tensor, the floats that it is quantized from.
    data: np.ndarray | None = None

    def make_argument(self):
        if self.type.format is None:
            return self.data
        return mxq.quantize(self.data, self.type.format, scale_dims=self.type.scale_dims)


@dataclass(frozen=True)
class Program:
    steps: tuple
    results: tuple

    @property
    def arguments(self):
        return [step for step in self.steps if step.data is not None]

    def to_mlir(self, results=None):
        """In a step's text, $ is the result, $0 and $1 are operands, and @, @0, @1 their types."""
        types = {step.name: str(step.type) for step in self.steps}
        lines = []
        for step in self.steps:
            text = step.text
            for index, operand in enumerate(step.operands):
                text = text.replace(f"${index}", operand).replace(f"@{index}", types[operand])
            text = text.replace("$", step.name).replace("@", types[step.name])
            lines += [f"  {line.strip()}" for line in text.splitlines()]
        results = results or self.results
        arguments = ", ".join(f"{step.name}: {step.type}" for step in self.arguments)
        returned = ", ".join(types[name] for name in results)
        header = f"func.func @main({arguments}) -> ({returned}) {{"
        return "\n".join([header, *lines, f"  return {', '.join(results)} : {returned}", "}", ""])

    def prune(self):
        live = set(self.results)
        for step in reversed(self.steps):
            if step.name in live:
                live.update(step.operands)
        return replace(self, steps=tuple(step for step in self.steps if step.name in live))

    def iterate_reductions(self):
        """Yields programs with fewer results, or with a step replaced by an argument."""
        computed = [step for step in self.steps if step.data is None]
        for step in computed:
            if (step.name,) != self.results:
                yield Program(self.steps, (step.name,)).prune()
        for step in reversed(computed):
            if step.name not in self.results and not step.type.layout:
                floats = np.random.default_rng(0).standard_normal(step.type.shape)
                argument = Step(step.name, step.type, data=floats.astype(step.type.dtype or "f4"))
                steps = tuple(argument if each is step else each for each in self.steps)
                yield Program(steps, self.results).prune()
