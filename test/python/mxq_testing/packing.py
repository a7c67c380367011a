"""Converts between one code per byte and the default packed layout."""

import numpy as np

import mxq
from mxq_testing.formats import FormatSpec, f32


def pack_codes(codes, bits):
    """Packs `codes`, which has one code per byte, into the default layout."""
    unpacked = np.unpackbits(codes.view("u1")[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(unpacked.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def unpack_codes(tensor):
    bits, size = FormatSpec.parse(tensor.format).bits, tensor.shape[-1]
    stream = np.unpackbits(tensor.codes, axis=-1, count=bits * size, bitorder="little")
    return np.packbits(stream.reshape(*tensor.shape, bits), axis=-1, bitorder="little")[..., 0]


def make_tensor_from_codes(codes, scales, format, tensor_scale=None):
    codes, spec = np.asarray(codes, "u1"), FormatSpec.parse(format)
    scales = np.asarray(scales, f32 if spec.scale == "f32" else "u1")
    packed = pack_codes(codes, spec.bits)
    return mxq.Tensor.from_parts(packed, scales, format, codes.shape, tensor_scale)
