"""Tensors in files: safetensors, in several conventions, and GGUF."""

from mxq._checkpoints.reading import load
from mxq._checkpoints.writing import save

__all__ = ["load", "save"]
