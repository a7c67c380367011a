"""PyTorch's dense matmuls, and torchao's quantizer."""

from functools import partial

import torch
from timing import DRAM_BYTES, Call
from torchao.prototype.mx_formats.mx_tensor import to_mx
from workloads import Array

DTYPES = {"bf16": torch.bfloat16, "f32": torch.float32}


def set_threads(count: int) -> None:
    torch.set_num_threads(count)


def make_matmul_calls(x: Array, weights: Array, dtype: str, is_cold: bool) -> dict[str, list[Call]]:
    """Returns calls of `linear`, and of oneDNN with prepacked weights."""
    rows, plain = (torch.from_numpy(each).to(DTYPES[dtype]) for each in (x, weights))
    count = min(-(-DRAM_BYTES // plain.nbytes), 16) if is_cold else 1
    onednn = torch.ops.mkldnn
    packed = (onednn._reorder_linear_weight(plain, len(x)) for _ in range(count))
    return {
        "linear": [partial(torch.nn.functional.linear, rows, plain.clone()) for _ in range(count)],
        "oneDNN": [
            partial(onednn._linear_pointwise, rows, w, None, "none", [], "") for w in packed
        ],
    }


def make_mxfp4_quantize_call(x: Array) -> Call:
    return partial(to_mx, torch.from_numpy(x), torch.float4_e2m1fn_x2, 32)
