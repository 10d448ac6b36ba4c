"""A model's files: `config.json` and `model.safetensors`. Nothing here unpickles."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from torch import nn

from da_backbones.encoder import Architecture, Encoder
from da_backbones.errors import ModelError
from da_backbones.files import tensor_bytes, write_atomically
from da_backbones.heads import Head, empty_head
from da_backbones.preprocessing import Preprocessing

if TYPE_CHECKING:
    from da_backbones.classifier import Classifier

FORMAT_VERSION = 1
CONFIG, WEIGHTS = "config.json", "model.safetensors"


def save(model: "Classifier", folder: Path) -> None:
    config = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "preprocessing": asdict(model.preprocessing),
        "architecture": asdict(model.encoder.architecture),
        "head": model.head.describe(),
        "info": model.info,
    }
    write_atomically(folder / WEIGHTS, tensor_bytes(model.state_dict(), {"format": "pt"}))
    write_atomically(folder / CONFIG, json.dumps(config, indent=2).encode() + b"\n")


def locate(name: str | os.PathLike[str], revision: str | None) -> tuple[Path, Path]:
    """The config and the weights of a model folder or a Hub model id."""
    folder = Path(name).expanduser()
    if not folder.exists():
        from da_backbones.hub import download

        folder = download(os.fspath(name), revision, (CONFIG, WEIGHTS))
    elif revision is not None:
        raise ModelError(f"{name} is a local folder, which has no revisions")
    elif not (folder / CONFIG).exists() and (folder / "model" / CONFIG).exists():
        folder /= "model"
    for file in (CONFIG, WEIGHTS):
        if not (folder / file).is_file():
            raise ModelError(f"{name} is not a model: it has no {file}")
    return folder / CONFIG, folder / WEIGHTS


def build(path: Path, module: nn.Module | None) -> tuple[Encoder, Head, list[str], dict[str, Any]]:
    """The parts that a config describes, without their weights."""
    try:
        config = json.loads(path.read_bytes())
        version = config["format_version"]
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format version {version}, newer than this da-backbones reads "
                f"({FORMAT_VERSION}); upgrade it"
            )
        pixels = config["preprocessing"]
        preprocessing = Preprocessing(**pixels | {k: tuple(pixels[k]) for k in ("mean", "std")})
        # Throw-away initial weights should not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            encoder = Encoder(Architecture(**config["architecture"]), preprocessing, module)
            head = empty_head(config["head"], encoder.embedding.size, len(config["classes"]))
        return encoder, head, config["classes"], config["info"]
    except ModelError:
        raise
    except KeyError as error:
        raise ModelError(f"{path} is not a da-backbones config: it lacks {error}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise ModelError(f"{path} is damaged: {error}") from error


def load_weights(model: nn.Module, path: Path) -> None:
    try:
        model.load_state_dict(safetensors.torch.load_file(path), strict=True)
    except safetensors.SafetensorError as error:
        raise ModelError(f"{path} is truncated or damaged: {error}") from error
    except RuntimeError as error:
        details = " ".join(str(error).split()[5:])[:400]
        raise ModelError(f"{path} does not match its config: {details}") from error
