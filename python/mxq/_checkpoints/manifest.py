"""The metadata that mxq adds to every file, which lists its quantized tensors."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mxq._checkpoints.errors import report_malformed
from mxq._formats import Format, describe_format
from mxq._tensor import Tensor

MANIFEST_KEY = "mxq"
VERSION = 1


class Entry(NamedTuple):
    format: Format
    shape: tuple[int, ...]
    rule: str | None


def make_entry(tensor: Tensor) -> Entry:
    return Entry(describe_format(tensor.format), tensor.shape, tensor.rule)


@dataclass
class Manifest:
    convention: str
    entries: dict[str, Entry] = field(default_factory=dict)
    # For a single file, which has no config.json.
    quantization_config: dict[str, Any] = field(default_factory=dict)

    def serialize(self) -> str:
        tensors = {
            name: {"format": entry.format.name, "shape": entry.shape, "rule": entry.rule}
            for name, entry in self.entries.items()
        }
        contents = {"version": VERSION, "convention": self.convention, "tensors": tensors}
        if self.quantization_config:
            contents["quantization_config"] = self.quantization_config
        return json.dumps(contents)


def _parse_entry(fields: Any) -> Entry:
    format, shape = describe_format(fields["format"]), tuple(fields["shape"])
    format.require_rule(fields["rule"])
    if not shape or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise ValueError(f"expected a shape of one or more sizes, got {fields['shape']}")
    return Entry(format, shape, fields["rule"])


def parse_manifest(file: Path, text: str | None) -> Manifest | None:
    """Returns None for a file that mxq did not write, which has no such `text`."""
    if text is None:
        return None
    with report_malformed(file, "its mxq metadata"):
        contents = json.loads(text)
        if contents["version"] == VERSION:
            entries = {name: _parse_entry(fields) for name, fields in contents["tensors"].items()}
            config = dict(contents.get("quantization_config", {}))
            return Manifest(str(contents["convention"]), entries, config)
    raise ValueError(
        f"{file} has version {contents['version']!r} of mxq's format, and this release reads "
        f"only version {VERSION}"
    )
