"""Splits a quantized layer over two processes, by its outputs and then by its inputs."""

import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

import mxq
from mxq.torch import Linear

WORLD_SIZE = 2


def get_shard(w: mxq.Tensor, axis: int, rank: int) -> mxq.Tensor:
    """Each shard has whole blocks and the same tensor scale, so no value changes."""
    codes, scales = (part.chunk(WORLD_SIZE, axis)[rank] for part in (w.codes, w.scales))
    return mxq.Tensor.from_parts(codes, scales, w.format, tensor_scale=w.tensor_scale)


def run_rank(rank: int, rendezvous: Path) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", rendezvous.as_uri(), rank=rank, world_size=WORLD_SIZE)
    torch.manual_seed(0)
    w, x = mxq.quantize(torch.randn(512, 1024), "nvfp4"), torch.randn(8, 1024)
    unsplit = Linear(w)(x)

    columns = [torch.empty(8, 512 // WORLD_SIZE) for _ in range(WORLD_SIZE)]
    dist.all_gather(columns, Linear(get_shard(w, 0, rank))(x))
    total = Linear(get_shard(w, 1, rank))(x.chunk(WORLD_SIZE, 1)[rank])
    dist.all_reduce(total)

    for split, y in ("outputs", torch.cat(columns, 1)), ("inputs", total):
        torch.testing.assert_close(y, unsplit, rtol=1e-5, atol=1e-4)
        if rank == 0:
            print(f"Split by its {split}, it matches the unsplit layer.")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        torch.multiprocessing.spawn(run_rank, (Path(directory, "rendezvous"),), WORLD_SIZE)
