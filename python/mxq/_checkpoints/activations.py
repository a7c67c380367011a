"""Parses the format to which each convention's config quantizes a layer's input."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any

from mxq._checkpoints.json_files import Config

# The one format of activations that has a static scale, LAYER.input_scale.
STATIC_ACTIVATIONS = "nvfp4"
# Stands for any scheme that is not a block-scaled format of mxq.
UNMODELED_ACTIVATIONS = "unmodeled"
QUARK_DTYPES = {
    "mxfp4": "fp4",
    "mxfp6_e2m3": "fp6_e2m3",
    "mxfp6_e3m2": "fp6_e3m2",
    "mxfp8_e4m3": "fp8_e4m3",
}

_MODELOPT_ACTIVATIONS = {
    "NVFP4": STATIC_ACTIVATIONS,
    "NVFP4_AWQ": STATIC_ACTIVATIONS,
    "MXFP4": "mxfp4",
    "MXFP8": "mxfp8_e4m3",
    "W4A16_MXFP4": None,
    "W4A16_NVFP4": None,
}

# Returns the format of a layer's input, or None for floats.
_Resolver = Callable[[str], str | None]


def _parse_compressed_group(group: Any) -> str | None:
    if isinstance(group, list) or group.get("output_activations"):
        return UNMODELED_ACTIVATIONS
    if not (inputs := group.get("input_activations")):
        return None
    if inputs.get("type") != "float" or inputs.get("symmetric") is False:
        return UNMODELED_ACTIVATIONS
    bits, block, dynamic = (inputs.get(key) for key in ("num_bits", "group_size", "dynamic"))
    if (bits, block) == (4, 16) and dynamic is not True:
        return STATIC_ACTIVATIONS
    has_mx_scales = bits == 4 or "uint8" in str(inputs.get("scale_dtype"))
    formats = {4: "mxfp4", 6: "mxfp6_e2m3", 8: "mxfp8_e4m3"}
    is_mx = block == 32 and dynamic is True and has_mx_scales and bits in formats
    return formats[bits] if is_mx else UNMODELED_ACTIVATIONS


def _make_compressed_resolver(config: Config) -> _Resolver | None:
    targets = {
        target: _parse_compressed_group(group)
        for group in config.get("config_groups", {}).values()
        for target in (group if isinstance(group, list) else group.get("targets", ["Linear"]))
    }
    patterns = [target for target in targets if target.startswith("re:")]
    # A layer's name in the config may be its name in memory, which differs from that in the file.
    formats = set(targets.values())
    default = targets.get("Linear", formats.pop() if len(formats) == 1 else UNMODELED_ACTIVATIONS)

    def resolve(layer: str) -> str | None:
        if layer in targets:
            return targets[layer]
        return next((targets[each] for each in patterns if re.match(each[3:], layer)), default)

    return resolve if targets else None


def _make_modelopt_resolver(config: Config) -> _Resolver | None:
    algorithm, groups = str(config.get("quant_algo")).upper(), config.get("config_groups") or {}
    if algorithm == "NVFP4" and groups:
        has_inputs = any(group.get("input_activations") for group in groups.values())
        algorithm = algorithm if has_inputs else "W4A16_NVFP4"
    per_layer = config.get("quantized_layers") or {}

    def resolve(layer: str) -> str | None:
        # An entry may name the parent of all experts.
        while layer and layer not in per_layer:
            layer = layer.rpartition(".")[0]
        name = per_layer[layer]["quant_algo"].upper() if layer else algorithm
        return _MODELOPT_ACTIVATIONS.get(name, UNMODELED_ACTIVATIONS)

    return resolve if config.get("quant_algo") else None


def _parse_quark_layer(layer_config: Config) -> str | None:
    inputs = layer_config.get("input_tensors")
    if layer_config.get("output_tensors") or layer_config.get("bias") or isinstance(inputs, list):
        return UNMODELED_ACTIVATIONS
    if not inputs:
        return None
    is_mx = inputs.get("is_dynamic") and inputs.get("group_size") == 32
    formats = {dtype: format for format, dtype in QUARK_DTYPES.items()}
    if is_mx and inputs.get("scale_format", "e8m0") == "e8m0" and inputs.get("dtype") in formats:
        return formats[inputs["dtype"]]
    return UNMODELED_ACTIVATIONS


def _make_quark_resolver(config: Config) -> _Resolver | None:
    per_layer = config.get("layer_quant_config") or {}
    patterns = [name for name in per_layer if "*" in name]

    def resolve(layer: str) -> str | None:
        matches = (each for each in patterns if fnmatchcase(layer, each))
        key = layer if layer in per_layer else next(matches, None)
        return _parse_quark_layer(per_layer[key] if key else config["global_quant_config"])

    return resolve if "global_quant_config" in config else None


def _make_mxq_resolver(config: Config) -> _Resolver | None:
    activations = config.get("activations", {})
    formats = {layer: format for format, layers in activations.items() for layer in layers}
    return formats.get if formats else None


_RESOLVER_FACTORIES = {
    "compressed-tensors": _make_compressed_resolver,
    "modelopt": _make_modelopt_resolver,
    "quark": _make_quark_resolver,
    "mxq": _make_mxq_resolver,
}


def resolve_activations(
    convention: str | None, config: Config, layers: Iterable[str]
) -> dict[str, str | None]:
    """Returns nothing if `config` does not describe inputs."""
    make_resolver = _RESOLVER_FACTORIES.get(convention or "")
    resolve = make_resolver(config) if make_resolver else None
    return {layer: resolve(layer) for layer in layers} if resolve else {}
