"""Classifiers in timm's and transformers' own formats. No code or pickle in their files is run."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from da_backbones.errors import ModelError
from da_backbones.images import ImageSource, decode
from da_backbones.preprocessing import Preprocessing

TIMM, TRANSFORMERS = "timm", "transformers"
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")

_TIMM_INPUT = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")
_NAMES_OTHER_CODE = (
    "auto_map",
    "attn_implementation",
    "experts_implementation",
    "custom_pipelines",
)


class LibraryNetwork(nn.Module):
    """From standardised images to logits. `definition` is enough to build it again."""

    def __init__(self, library: str, config: dict[str, Any], model: nn.Module | None = None):
        super().__init__()
        if library not in (TIMM, TRANSFORMERS):
            raise ModelError(f"unknown library {library!r}")
        self.library, self.config = library, config
        self.model = model or (_timm_model if library == TIMM else _transformers_model)(config)

    @property
    def definition(self) -> dict[str, Any]:
        return {"library": self.library, "config": self.config}

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.model(images) if self.library == TIMM else self.model(images).logits
        return logits


@dataclass(frozen=True)
class LibraryPreprocessing(Preprocessing):
    """Leaves the resizing and cropping to the library, so that the pixels are the very same."""

    library: str = TIMM
    settings: str = "{}"
    """The library's own, as JSON."""

    def __call__(self, source: ImageSource) -> NDArray[np.uint8]:
        image = decode(source, None, self.value_range).convert("RGB" if self.channels == 3 else "L")
        standardised = _transform(self.library, self.settings)(image).movedim(0, -1)
        shades = standardised * torch.tensor(self.std) + torch.tensor(self.mean)
        return (255 * shades).round().clamp(0, 255).byte().contiguous().numpy()


class Parts(NamedTuple):
    network: LibraryNetwork
    preprocessing: Preprocessing
    classes: tuple[str, ...]


def library_of(config: dict[str, Any]) -> str | None:
    """Whose `config.json` this is, unless it is ours or nobody's."""
    if "format_version" in config:
        return None
    if isinstance(config.get("architecture"), str):
        return TIMM
    return TRANSFORMERS if "model_type" in config else None


def from_timm(config: dict[str, Any]) -> Parts:
    """With untrained weights."""
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    network = LibraryNetwork(TIMM, config)
    stored = _timm_settings(config)
    if not (count := stored["num_classes"]):
        raise ModelError("this timm model has no classifier; it can only be a --backbone")
    names = stored.get("label_names") or stored.get("labels")
    if isinstance(names, dict):
        names = [names.get(str(index), index) for index in range(count)]
    elif not names and (subset := infer_imagenet_subset(stored)):
        names = [*map(ImageNetInfo(subset).index_to_description, range(count))]
    return Parts(network, timm_pixels(stored), _distinct(names or range(count)))


def with_classes(library: str, config: dict[str, Any], classes: Sequence[str]) -> dict[str, Any]:
    """The config of the same network with other outputs."""
    if library == TRANSFORMERS:
        numbers = {name: index for index, name in enumerate(classes)}
        kept = {key: value for key, value in config.items() if key != "num_labels"}
        return kept | {"id2label": {str(i): x for x, i in numbers.items()}, "label2id": numbers}

    def plain(part: dict[str, Any]) -> dict[str, Any]:
        return {k: x for k, x in part.items() if not k.startswith(("label", "num_classes"))}

    parts = {key: plain(config[key]) for key in ("pretrained_cfg", "model_args") if config.get(key)}
    return plain(config) | parts | {"num_classes": len(classes), "label_names": list(classes)}


def timm_pixels(stored: dict[str, Any]) -> Preprocessing:
    """What timm does to a picture, given a model's `pretrained_cfg`."""
    from timm.data.config import resolve_data_config

    settings = resolve_data_config(pretrained_cfg=stored)
    return _measured(TIMM, {key: settings[key] for key in _TIMM_INPUT}, settings["input_size"][0])


def from_transformers(config: dict[str, Any], folder: Path) -> Parts:
    """With the folder's weights, as only the library knows how its older files name them."""
    transformers = _transformers()
    safe = {"local_files_only": True, "trust_remote_code": False}
    own = _transformers_config(config)
    if own.problem_type in ("regression", "multi_label_classification"):
        raise ModelError(f"{folder} is made for {own.problem_type}, not for one class an image")
    if not any((folder / name).is_file() for name in PROCESSOR_FILES):
        raise ModelError(
            f"{folder} has no {PROCESSOR_FILES[0]}; add it with the image processor's "
            "save_pretrained"
        )
    model, found = transformers.AutoModelForImageClassification.from_pretrained(
        folder,
        config=own,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
        **safe,
    )
    if missing := sorted(found["missing_keys"]):
        raise ModelError(f"{folder} is no trained classifier: its weights lack {missing[0]}")
    processor = transformers.AutoImageProcessor.from_pretrained(folder, **safe)
    settings = _plain(json.loads(processor.to_json_string()))
    settings["image_processor_type"] = type(processor).__name__
    return Parts(
        LibraryNetwork(TRANSFORMERS, _plain(config), model),
        _measured(TRANSFORMERS, settings, getattr(own, "num_channels", 3)),
        _distinct([own.id2label[index] for index in range(own.num_labels)]),
    )


def _timm_settings(config: dict[str, Any]) -> dict[str, Any]:
    """The architecture's defaults, under those of the file. Old files have no `pretrained_cfg`."""
    import timm

    if not timm.is_model(name := config["architecture"]):
        raise ModelError(f"timm {timm.__version__} has no architecture {name!r}")
    defaults = timm.models.get_pretrained_cfg(name)
    stored: dict[str, Any] = defaults.to_dict() if defaults else {}
    stored |= config.get("pretrained_cfg", {}) | config
    arguments = config.get("model_args") or {}
    channels, *sides = stored.get("input_size", (3, 224, 224))
    if (side := arguments.get("img_size")) and stored.get("fixed_input_size"):
        sides = side if isinstance(side, list) else [side, side]
    return stored | {"input_size": (arguments.get("in_chans", channels), *sides)}


def _timm_model(config: dict[str, Any]) -> nn.Module:
    import timm

    stored = _timm_settings(config)
    arguments = {"num_classes": stored["num_classes"], "in_chans": stored["input_size"][0]}
    if stored.get("fixed_input_size"):
        arguments["img_size"] = stored["input_size"][1:]
    # Not `create_model`, whose arguments can name a pickle to load.
    build = timm.models.model_entrypoint(config["architecture"].partition(".")[0])
    model: nn.Module = build(pretrained=False, **arguments | (config.get("model_args") or {}))
    return model


def _transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise ModelError(
            "this model needs the `transformers` extra: pip install transformers"
        ) from error
    return transformers


def _transformers_config(config: dict[str, Any]) -> Any:
    known = _transformers().CONFIG_MAPPING
    if config["model_type"] not in known or "quantization_config" in config:
        raise ModelError(
            f"this {config['model_type']!r} model needs code that transformers does not hold; "
            "load it yourself, and give it to Classifier.from_module"
        )
    return known[config["model_type"]].from_dict(_plain(config))


def _transformers_model(config: dict[str, Any]) -> nn.Module:
    build = _transformers().AutoModelForImageClassification.from_config
    model: nn.Module = build(
        _transformers_config(config), trust_remote_code=False, dtype=torch.float32
    )
    return model


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that hold its owner's paths, or name code to fetch."""
    return {
        key: _plain(value) if isinstance(value, dict) and key != "label2id" else value
        for key, value in config.items()
        if not key.startswith("_") and key not in _NAMES_OTHER_CODE
    }


@lru_cache
def _transform(library: str, settings: str) -> Callable[[Image.Image], Tensor]:
    """From a picture to the network's standardised input."""
    given = json.loads(settings)
    if library == TIMM:
        from timm.data.transforms_factory import create_transform

        transform: Callable[[Image.Image], Tensor] = create_transform(
            **{key: given[key] for key in _TIMM_INPUT}
        )
        return transform
    transformers = _transformers()
    kind = getattr(transformers, given["image_processor_type"], None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.BaseImageProcessor)):
        raise ModelError(f"transformers has no image processor {given['image_processor_type']!r}")
    processor = kind.from_dict(given)  # type: ignore[attr-defined]
    return lambda image: processor(image, return_tensors="pt")["pixel_values"][0]


def _measured(library: str, settings: dict[str, Any], channels: int) -> Preprocessing:
    """The size, mean and deviation are read off a black and a white picture."""
    text, mode = json.dumps(settings, sort_keys=True), "RGB" if channels == 3 else "L"
    black, white = (
        _transform(library, text)(Image.new(mode, size, shade)).double()
        for size, shade in (((96, 64), "black"), ((64, 96), "white"))
    )
    side = black.shape[-1]
    if not black.shape == white.shape == (channels, side, side):
        raise ModelError(
            f"only models of square grey or RGB pictures can be used, not {list(black.shape)}"
        )
    low, high = (picture[:, side // 2, side // 2] for picture in (black, white))
    mean, std = (tuple(x.tolist()) for x in (-low / (high - low), 1 / (high - low)))
    return LibraryPreprocessing(side, channels, mean=mean, std=std, library=library, settings=text)


def _distinct(names: Sequence[object]) -> tuple[str, ...]:
    """A name that stands twice, as ImageNet's `crane` does, gets its number."""
    uses = Counter(texts := [str(name) for name in names])
    return tuple(x if uses[x] == 1 else f"{x} ({index})" for index, x in enumerate(texts))
