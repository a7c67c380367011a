"""Times candidates in interleaved rounds, and measures the machine's roofline."""

import ctypes
import itertools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_int, c_int64, c_void_p
from functools import partial
from pathlib import Path

import numpy as np

Call = Callable[[], object]

# Cycling through this much data defeats every cache.
DRAM_BYTES = 400 * 2**20
ROUNDS = 5
ROUND_SECONDS = 0.03
# Lets the previous candidate's threads stop spinning.
PAUSE_SECONDS = 0.02


def measure_interleaved(candidates: Mapping[str, Sequence[Call]]) -> dict[str, float]:
    """Returns each candidate's seconds per call: the median of the rounds' medians.

    A candidate's calls are equivalent, and are run in a cycle.
    """
    cycles = {name: itertools.cycle(calls) for name, calls in candidates.items()}
    round_medians: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(ROUNDS):
        for name, calls in cycles.items():
            time.sleep(PAUSE_SECONDS)
            times: list[float] = []
            while sum(times) < ROUND_SECONDS:
                call = next(calls)
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            # The first call wakes threads and warms caches, so it counts only if it is alone.
            round_medians[name].append(statistics.median(times[1:] or times))
    return {name: statistics.median(times) for name, times in round_medians.items()}


class Roofline:
    """Candidates that only read memory, or only compute int8 dot products."""

    def __init__(self, library: Path) -> None:
        self._loops = ctypes.CDLL(str(library))
        self._loops.readMemory.argtypes = c_void_p, c_int64, c_int, c_int
        self._loops.runInt8Dots.restype = c_int64
        # NumPy asks for huge pages, as mxq does for its weights.
        self._memory = np.ones(DRAM_BYTES + 64, np.uint8)

    def make_read_calls(self, size: int, threads: int) -> dict[str, list[Call]]:
        """Returns calls that read `size` bytes from DRAM, in 1, 2 and 4 streams."""
        start = -(-self._memory.ctypes.data // 64) * 64
        addresses = range(start, start + DRAM_BYTES - size, -(-size // 64) * 64)
        read = self._loops.readMemory
        return {
            f"read {streams}": [
                partial(read, address, size, streams, threads) for address in addresses
            ]
            for streams in (1, 2, 4)
        }

    def make_int8_dot_call(self, threads: int) -> tuple[Call, int]:
        """Returns a call, and its operation count."""
        call = partial(self._loops.runInt8Dots, threads)
        return call, call()
