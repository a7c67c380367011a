"""GPU targets, and the matmul check that runs on each."""

import numpy as np

from mxq_testing.backends import HARDWARE_TARGET, Backend
from mxq_testing.operands import compute_product, make_exact_operand

NVIDIA_TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_103a", "sm_120a", "sm_121a"]
AMD_TARGETS = ["gfx942", "gfx950", "gfx1200", "gfx1201", "gfx1250"]
# M, N and K for the small-M kernel at 8 and 16 rows, and the tiled one with several tiles.
GPU_MATMUL_SIZES = [(3, 33, 2100), (13, 70, 333), (131, 140, 1100)]


def get_gpu_backend(target, **options):
    return (
        Backend(HARDWARE_TARGET, **options)
        if HARDWARE_TARGET
        else Backend(target, simulate=True, **options)
    )


def assert_exact_matmul(backend, lhs_type, rhs_type, sizes=GPU_MATMUL_SIZES, **options):
    for m, n, k in sizes:
        lhs, rhs = make_exact_operand(lhs_type, m, k), make_exact_operand(rhs_type, n, k, seed=1)
        np.testing.assert_array_equal(
            backend.matmul(lhs, rhs, **options), compute_product(lhs, rhs)
        )
