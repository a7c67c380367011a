"""Deterministic float inputs."""

import numpy as np

from mxq_testing.formats import f32


def sample_normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, f32)


def add_neighbors(values):
    values = np.asarray(values, f32)
    return np.concatenate([np.nextafter(values, f32(0)), values, np.nextafter(values, f32(np.inf))])


def make_edge_case_blocks(block):
    """Returns one block per row: random, tied, at rule thresholds, extreme and non-finite."""
    rng = np.random.default_rng(block)
    thresholds = [1, 1.5, 1.75, 1.8125, 1.875, 1.9375, 127 / 64, 255 / 128]
    powers = [-149, -140, -128, -127, -126, -125, -100, -3, 0, 9, 100, 126, 127]
    amax = add_neighbors([m * 2.0**e for m in thresholds for e in powers])
    at_thresholds = rng.uniform(-1, 1, (len(amax), block)).astype(f32) * amax[:, None]
    at_thresholds[np.arange(len(amax)), rng.integers(block, size=len(amax))] = amax
    special = rng.standard_normal((8, block), f32)
    special[:5, 3] = np.nan, np.inf, -np.inf, np.finfo(f32).max, -np.finfo(f32).max
    special[5], special[6] = 0.0, -0.0
    special[7, ::2] = -0.0
    random_bits = rng.integers(2**32, size=(16, block), dtype="u4").view(f32)
    ties = rng.integers(-96, 97, (24, block)).astype(f32) / 16
    return np.concatenate(
        [at_thresholds, special, np.where(np.isnan(random_bits), 0, random_bits), ties]
    )
