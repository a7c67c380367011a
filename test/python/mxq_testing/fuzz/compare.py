"""Checks a program against the scalar reference on a back end."""

import random

import numpy as np

import mxq
from mxq_testing.assertions import assert_same_floats
from mxq_testing.backends import Backend, can_run_on_host
from mxq_testing.packing import unpack_codes

CPU_TARGETS = [
    "cpu",
    "cpu",
    "x86-64",
    "haswell",
    "skylake-avx512",
    "cascadelake",
    "icelake-client",
    "znver4",
]
GPU_TARGETS = [
    "sm_80",
    "sm_89",
    "sm_90a",
    "sm_100a",
    "sm_120a",
    "gfx942",
    "gfx950",
    "gfx1201",
    "gfx1250",
]


def sample_backends(seed):
    rng = random.Random(f"back ends {seed}")
    backends = [Backend(portable=True), Backend(rng.choice(GPU_TARGETS), simulate=True)]
    backends += [
        Backend(cpu if can_run_on_host(cpu) else "cpu") for cpu in rng.sample(CPU_TARGETS, 2)
    ]
    return rng.sample(backends, 2)


def assert_same_value(actual, expected):
    """If `actual` is an `mxq.Tensor`, `expected` may be its dequantized values."""
    if isinstance(expected, mxq.Tensor):
        assert (actual.shape, actual.format) == (expected.shape, expected.format)
        np.testing.assert_array_equal(unpack_codes(actual), unpack_codes(expected))
        np.testing.assert_array_equal(actual.scales, expected.scales)
        np.testing.assert_array_equal(actual.tensor_scale, expected.tensor_scale)
    else:
        values = mxq.dequantize(actual) if isinstance(actual, mxq.Tensor) else actual
        assert_same_floats(values, np.asarray(expected))


def is_unsupported_schedule(backend, message):
    """Whether `message` is a GPU target's rejection of a randomly generated schedule."""
    return backend.is_gpu and "has an invalid schedule" in message


def check_program(program, backend):
    """Compiles `program` twice. A checked build compares each op with the reference, which
    prevents fusion. The default build must then produce the same bits.
    """

    def run_program(names, check):
        options = {"portable": backend.portable, "simulate": backend.simulate, "check": check}
        main = mxq.compile(program.to_mlir(names), backend.target, **options).main
        results = main(*arguments.values())
        return dict(zip(names, results if len(names) > 1 else [results], strict=True))

    arguments = {step.name: step.make_argument() for step in program.arguments}
    try:
        values = arguments | run_program(
            [s.name for s in program.steps if s.data is None], check=True
        )
    except ValueError as error:
        if is_unsupported_schedule(backend, str(error)):
            return
        raise
    with np.errstate(all="ignore"):
        for step in program.steps:
            if step.model:
                assert_same_value(values[step.name], step.model(*map(values.get, step.operands)))
        for name, actual in run_program(program.results, check=False).items():
            assert_same_value(actual, values[name])
    for step in program.arguments:
        assert_same_value(arguments[step.name], step.make_argument())
