"""The JSON files in a model's directory."""

import json
from pathlib import Path
from typing import Any, TypeAlias

Config: TypeAlias = dict[str, Any]

CONFIG = "config.json"
MODELOPT_CONFIG = "hf_quant_config.json"


def read_json(file: Path, expected_type: type = dict) -> Any:
    try:
        contents = json.loads(file.read_bytes())
    except (RecursionError, ValueError) as error:
        raise ValueError(f"{file} is not JSON: {error}") from error
    if not isinstance(contents, expected_type):
        actual = type(contents).__name__
        raise ValueError(f"{file} holds a {actual}, expected a {expected_type.__name__}")
    return contents


def read_config(file: Path) -> Config:
    """A config that does not exist is empty."""
    return read_json(file) if file.exists() else {}


def write_json(file: Path, contents: object) -> None:
    file.write_text(json.dumps(contents, indent=2) + "\n")
