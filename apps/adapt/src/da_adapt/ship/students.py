"""The network that `da distil` trains: how it starts, and how it is written in its own format."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from da_adapt.errors import UsageError
from da_adapt.fit.given import AnyModel, class_difference, folder_of, opened
from da_adapt.ship.card import write_card
from da_backbones import (
    BACKBONES,
    SMALL_NETWORKS,
    Architecture,
    Classifier,
    Encoder,
    LinearHead,
    default_preprocessing,
    libraries,
    storage,
)
from da_backbones.libraries import TIMM, LibraryNetwork
from da_backbones.registry import registered


@dataclass(frozen=True)
class Student:
    model: Classifier
    knows_classes: bool = False
    """Whether it could already give the run's classes."""
    news: str | None = None
    folder: Path | None = None
    """Where it was read from."""

    @classmethod
    def of(cls, into: AnyModel, classes: tuple[str, ...], encoder: nn.Module | None) -> Self:
        if isinstance(into, str) and not folder_of(into):
            if into in SMALL_NETWORKS:
                return cls(_small(into, classes))
            if into in BACKBONES:
                raise UsageError(f"{into} is no small network; try mobilenetv3_small_100")
            if "/" not in into.removeprefix("timm/"):
                return cls(_from_timm(into.removeprefix("timm/"), classes))
        model = opened(into, encoder)
        model.familiarity, model.info = None, {}  # They speak of the weights as they were.
        folder = None if isinstance(into, nn.Module) else storage.locate(into)
        if difference := class_difference(model, classes, "the run"):
            news = f"The last layer is made anew, as {difference}."
            return cls(_with_classes(model, classes, difference), False, news, folder)
        return cls(model, True, None, folder)

    @property
    def library(self) -> str | None:
        network = self.model.encoder.features.backbone
        return network.library if isinstance(network, LibraryNetwork) else None

    def write(self, out: Path) -> None:
        network: Any = self.model.encoder.features.backbone
        if self.library is None or (self.library != TIMM and not self._processor_files()):
            self.model.save_pretrained(out)
            write_card(self.model.config, out)
        elif self.library == TIMM:
            storage.save_weights(network.model.state_dict(), out)
            (out / storage.CONFIG).write_text(json.dumps(network.config, indent=2), "utf-8")
        else:
            network.model.save_pretrained(out)
            for file in self._processor_files():
                shutil.copyfile(file, out / file.name)

    def _processor_files(self) -> list[Path]:
        files = [self.folder / name for name in libraries.PROCESSOR_FILES] if self.folder else []
        return [file for file in files if file.is_file()]


def _small(name: str, classes: Sequence[str]) -> Classifier:
    network = SMALL_NETWORKS[name]
    shape = {key: x for key, x in network.presets.items() if key in ("radius", "instance_norm")}
    architecture = Architecture(name, network.embedding_size, **shape)
    encoder = Encoder(architecture, default_preprocessing(name))
    return Classifier(encoder, LinearHead(network.embedding_size, len(classes)), classes)


def _from_timm(name: str, classes: Sequence[str]) -> Classifier:
    """Like a teacher, it sees the whole picture."""
    entry = registered(name)
    pixels = entry.preprocessing
    stored = {
        "input_size": [pixels.channels, pixels.size, pixels.size],
        "interpolation": pixels.interpolation,
        "mean": pixels.mean,
        "std": pixels.std,
        "crop_pct": 1.0,
        "crop_mode": "squash",
        "license": entry.weights and entry.weights.licence,
    }
    published: Any = entry.build(pixels, entry.weights)
    config: dict[str, Any] = {"architecture": name.partition(".")[0], "pretrained_cfg": stored}
    if published.pretrained_cfg.get("fixed_input_size"):
        config["model_args"] = {"img_size": pixels.size}
    network, preprocessing, _ = libraries.from_timm(libraries.with_classes(TIMM, config, classes))
    _copy_what_fits(published.state_dict(), network.model, len(classes))
    return Classifier.from_module(network, classes, preprocessing)


def _with_classes(model: Classifier, classes: Sequence[str], difference: str) -> Classifier:
    old = model.encoder.features.backbone
    if isinstance(old, LibraryNetwork):
        new = LibraryNetwork(old.library, libraries.with_classes(old.library, old.config, classes))
        _copy_what_fits(old.state_dict(), new, len(classes))
        return Classifier.from_module(new, classes, model.preprocessing)
    if model.head.describe()["type"] == "logits":
        raise UsageError(difference)
    return Classifier(
        model.encoder, LinearHead(model.encoder.embedding.size, len(classes)), classes
    )


def _copy_what_fits(tensors: dict[str, Tensor], network: nn.Module, classes: int) -> None:
    """A new last layer starts at zero. A random one's loud errors would spoil the features."""
    own = {k: t * (t.shape[:1] != (classes,)) for k, t in network.state_dict().items()}
    fitting = {k: t for k, t in tensors.items() if k in own and own[k].shape == t.shape}
    network.load_state_dict(own | fitting)
