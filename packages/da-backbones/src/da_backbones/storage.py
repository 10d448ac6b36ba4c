"""A model's files: `config.json` and `model.safetensors`. Nothing here unpickles."""

import json
import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from da_backbones import libraries
from da_backbones.encoder import Architecture, Encoder
from da_backbones.errors import ModelError
from da_backbones.familiarity import Familiarity
from da_backbones.files import tensor_bytes, write_atomically
from da_backbones.heads import Head, empty_head
from da_backbones.preprocessing import Preprocessing
from da_backbones.registry import CUSTOM

FORMAT_VERSION = 2
CONFIG, WEIGHTS = "config.json", "model.safetensors"

_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".tar")

# Some networks build layers that they then drop, and a small mismatch is better named exactly.
_SPARE_VALUES = 2**24


@dataclass(frozen=True)
class Config:
    """The content of `config.json`: all of a model but its weights."""

    classes: tuple[str, ...]
    preprocessing: Preprocessing
    architecture: Architecture
    head: dict[str, Any]
    info: dict[str, Any]
    familiarity: dict[str, Any] | None = None
    network: dict[str, Any] | None = None
    """The library and config of a `custom` backbone that needs no code of its owner's."""

    def to_json(self) -> bytes:
        content = {"format_version": FORMAT_VERSION} | asdict(self)
        return json.dumps(content, indent=2).encode() + b"\n"


def save(config: Config, weights: dict[str, Tensor], folder: Path) -> None:
    # Serialised first, so that `info` that is not JSON cannot leave new weights by an old config.
    content = config.to_json()
    save_weights(weights, folder)
    write_atomically(folder / CONFIG, content)


def save_weights(weights: dict[str, Tensor], folder: Path) -> None:
    write_atomically(folder / WEIGHTS, tensor_bytes(weights, {"format": "pt"}))


def locate(name: str | os.PathLike[str], revision: str | None = None) -> Path:
    """The folder with the files of a model, of a run's model, or of a Hub model."""
    folder = Path(name).expanduser()
    if not folder.exists():
        from da_backbones import hub

        # `runs/typo` has the form of a Hub id, but must not fetch a stranger's model.
        beside_local_files = folder.parent.is_dir() and revision is None
        if not isinstance(name, str) or beside_local_files or not hub.is_repo_id(name):
            raise ModelError(f"no such model folder: {name}")
        folder = hub.download(name, revision, (CONFIG, WEIGHTS, *libraries.PROCESSOR_FILES))
    elif not folder.is_dir():
        raise ModelError(
            f"{name} is a file; a model is a folder with {CONFIG} and {WEIGHTS}"
            + _how_to_convert([folder])
        )
    elif revision is not None:
        raise ModelError(f"{name} is a local folder, which has no revisions")
    elif not (folder / CONFIG).exists() and (folder / "model" / CONFIG).exists():
        folder /= "model"
    for file in (CONFIG, WEIGHTS):
        if not (folder / file).is_file():
            advice = "" if (folder / WEIGHTS).exists() else _how_to_convert(folder.iterdir())
            raise ModelError(f"{name} is not a model: it has no {file}{advice}")
    return folder


def _how_to_convert(files: Iterable[Path]) -> str:
    if not (pickles := [file for file in files if file.suffix in _PICKLES and file.is_file()]):
        return ""
    file = max(pickles, key=lambda file: file.stat().st_size)
    return (
        f". {file.name} is a pickle, which can run code, so it is not opened. "
        "If you trust it, convert it in Python:\n"
        "import torch, safetensors.torch\n"
        f"found = torch.load({str(file)!r}, map_location='cpu', weights_only=True)\n"
        "tensors = {k: t.contiguous().clone() for k, t in found.get('state_dict', found).items()}\n"
        f"safetensors.torch.save_file(tensors, {str(file.with_name(WEIGHTS))!r})"
    )


def load_foreign(folder: Path) -> libraries.Parts | None:
    """The parts of a timm or transformers model, if the folder holds one."""
    with _blaming(folder / CONFIG), torch.random.fork_rng(devices=[]):
        config = json.loads((folder / CONFIG).read_bytes())
        if (library := libraries.library_of(config)) is None:
            return None
        weights = read_weights(folder)
        with _parameter_limit(*_room_for(weights, folder, copies=2)):
            if library == libraries.TRANSFORMERS:
                return libraries.from_transformers(config, folder)
            parts = libraries.from_timm(config)
    _fill(parts.network.model, weights, folder)
    return parts


def read_config(folder: Path) -> Config:
    with _blaming(folder / CONFIG):
        stored = json.loads((folder / CONFIG).read_bytes())
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise ModelError(
                f"{folder / CONFIG} has format version {version}, newer than this da-backbones "
                f"reads ({FORMAT_VERSION}); upgrade it"
            )
        classes, pixels = stored["classes"], stored["preprocessing"]
        if not (classes and type(classes) is list and all(type(c) is str for c in classes)):
            raise ValueError("`classes` must be a list of names")
        kind = libraries.LibraryPreprocessing if "library" in pixels else Preprocessing
        config = Config(
            tuple(classes),
            kind(**pixels | {key: tuple(pixels[key]) for key in ("mean", "std")}),
            Architecture(**stored["architecture"]),
            dict(stored["head"]),
            dict(stored["info"]),
            dict(stored["familiarity"]) if stored.get("familiarity") else None,
            dict(stored["network"]) if stored.get("network") else None,
        )
        _check_numbers(config)
        return config


def stored_version(folder: Path) -> int:
    return int(json.loads((folder / CONFIG).read_bytes())["format_version"])


def read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(folder / WEIGHTS)
    except safetensors.SafetensorError as error:
        raise ModelError(f"{folder / WEIGHTS} is truncated or damaged: {error}") from error


def load(
    folder: Path, module: nn.Module | None
) -> tuple[Config, Encoder, Head, Familiarity | None]:
    """A model's parts, with exactly the tensors that its config calls for."""
    config, weights = read_config(folder), read_weights(folder)
    most, too_large = _room_for(weights, folder)
    # Throw-away initial weights should not move the caller's random numbers.
    with _blaming(folder / CONFIG), torch.random.fork_rng(devices=[]):
        with _parameter_limit(most, too_large):
            module = libraries.LibraryNetwork(**config.network) if config.network else module
            if module is None and config.architecture.backbone == CUSTOM:
                raise ModelError(
                    "this model was trained on a module of its owner's; name what makes it with "
                    "--encoder module:factory, or load it in Python with "
                    "Classifier.from_pretrained(path, encoder=module)"
                )
            encoder = Encoder(config.architecture, config.preprocessing, module)
        if config.head["type"] != "logits" and encoder.embedding.size * len(config.classes) > most:
            raise too_large
        with _parameter_limit(most, too_large):
            head = empty_head(config.head, encoder.embedding.size, len(config.classes))
            familiarity = Familiarity(**config.familiarity) if config.familiarity else None
    parts = nn.ModuleDict({"encoder": encoder, "head": head})
    parts.update({"familiarity": familiarity} if familiarity else {})
    _fill(parts, weights, folder)
    return config, encoder, head, familiarity


def _room_for(weights: dict[str, Tensor], folder: Path, copies: int = 1) -> tuple[int, ModelError]:
    most = 2 * copies * sum(tensor.numel() for tensor in weights.values()) + _SPARE_VALUES
    return most, ModelError(f"{folder / CONFIG} describes a far larger model than {WEIGHTS} holds")


def _fill(module: nn.Module, weights: dict[str, Tensor], folder: Path) -> None:
    if mismatch := _mismatch(weights, module.state_dict()):
        raise ModelError(f"{folder / WEIGHTS} does not match its config: {mismatch}")
    module.load_state_dict(weights)


def _check_numbers(config: Config) -> None:
    """Refuse values that would build a model, which then fails or answers NaN."""
    pixels = config.preprocessing
    if not {len(pixels.mean), len(pixels.std)} <= {1, pixels.channels}:
        raise ValueError("`mean` and `std` must have one value, or one a channel")
    if not all(map(math.isfinite, pixels.mean)):
        raise ValueError("`mean` must be finite")
    width = config.architecture.embedding_size
    positive: dict[str, Sequence[Any]] = {
        "std": pixels.std,
        "crop": [1 if pixels.crop is None else pixels.crop],
        "embedding_size": [1 if width is None else width],
        "radius": [config.architecture.radius or 1],
        "temperature": [config.head.get("temperature", 1)],
    }
    for key, values in positive.items():
        if not all(isinstance(value, int | float) and 0 < value < math.inf for value in values):
            raise ValueError(f"`{key}` must be a number above zero")


def _mismatch(found: dict[str, Tensor], wanted: dict[str, Tensor]) -> str | None:
    faults = [f"{name} is missing" for name in wanted if name not in found]
    faults += [f"{name} is not expected" for name in found if name not in wanted]
    faults += [
        f"{name} has shape {list(found[name].shape)}, not {list(tensor.shape)}"
        for name, tensor in wanted.items()
        if name in found and found[name].shape != tensor.shape
    ]
    more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
    return "; ".join(faults[:3]) + more if faults else None


@contextmanager
def _parameter_limit(most: int, error: ModelError) -> Iterator[None]:
    """Stop building past `most` values. Layers register a weight before they touch its memory."""
    thread = threading.get_ident()

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal most
        if threading.get_ident() == thread:  # The hook is process-wide.
            most -= parameter.numel()
            if most < 0:
                raise error

    with register_module_parameter_registration_hook(count):
        yield


@contextmanager
def _blaming(config: Path) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except KeyError as error:
        raise ModelError(f"{config} is not a da-backbones config: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ModelError(f"{config} is damaged: {reason}") from error
