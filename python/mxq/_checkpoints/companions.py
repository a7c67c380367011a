"""The files that belong to a model, besides its weights. Code is not among them."""

from fnmatch import fnmatchcase
from pathlib import Path

from mxq._checkpoints.json_files import CONFIG, MODELOPT_CONFIG, read_json

_MODULE_LIST = "modules.json"
_FILE_PATTERNS = (
    *(CONFIG, MODELOPT_CONFIG, "generation_config.json", "params.json"),
    *("*preprocessor_config.json", "processor_config.json", "normalizer.json"),
    *("tokenizer*.json", "tekken.json", "special_tokens_map.json", "added_tokens.json"),
    *("*vocab*.json", "*vocab*.txt", "merges.txt", "bpe.codes", "dict.txt"),
    *("*.model", "tokenizer.model.v*", "*.spm", "*.tiktoken", "chat_template.json", "*.jinja"),
    *(_MODULE_LIST, "config_sentence_transformers.json", "sentence_*_config.json"),
    *("LICENSE*", "NOTICE*", "USE_POLICY*"),
)
# A module of Sentence Transformers, such as 1_Pooling or 2_Dense, may have weights of its own.
_MODULE_PATTERN = "[0-9]*_[A-Z]*"
_DIRECTORY_PATTERNS = (_MODULE_PATTERN, "additional_chat_templates", "*tokenizer")
_MODULE_WEIGHTS = ("model.safetensors", "pytorch_model.bin")

# On the Hub, "*" also matches "/".
HUB_PATTERNS = (
    *_FILE_PATTERNS,
    *(f"{each}/*.json" for each in _DIRECTORY_PATTERNS),
    *(f"{_MODULE_PATTERN}/{name}" for name in _MODULE_WEIGHTS),
)


def is_companion_name(name: str) -> bool:
    return not name.startswith(".") and any(fnmatchcase(name, each) for each in _FILE_PATTERNS)


def _find_subdirectories(directory: Path) -> set[Path]:
    subdirectories = {path for pattern in _DIRECTORY_PATTERNS for path in directory.glob(pattern)}
    if (file := directory / _MODULE_LIST).exists():
        for module in read_json(file, list):
            path = Path(str(module.get("path", "") if isinstance(module, dict) else module))
            if path.is_absolute() or ".." in path.parts:
                raise ValueError(f"{file}: the module path {str(path)!r} is outside the model")
            subdirectories.add(directory / path)
    return {path for path in subdirectories if path.is_dir() and path != directory}


def find_companions(directory: Path) -> list[Path]:
    """Returns paths relative to `directory`. Without a config, it is not a model's directory."""
    if not (directory / CONFIG).exists():
        return []
    files = []
    for parent in directory, *_find_subdirectories(directory):
        files += [file for file in parent.iterdir() if is_companion_name(file.name)]
        if parent != directory:
            files += [parent / name for name in _MODULE_WEIGHTS if (parent / name).exists()][:1]
    return sorted(file.relative_to(directory) for file in files if file.is_file())
