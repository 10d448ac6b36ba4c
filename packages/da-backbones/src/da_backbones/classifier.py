"""Everything that inference needs, in one module."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from da_backbones import libraries, storage
from da_backbones.arrays import Pictures, several
from da_backbones.devices import Device, exact_arithmetic, find_device
from da_backbones.encoder import Architecture, Encoder
from da_backbones.errors import ImageError, ModelError
from da_backbones.familiarity import Familiarity
from da_backbones.heads import Head, empty_head
from da_backbones.images import ImageSource
from da_backbones.precision import Precision
from da_backbones.preprocessing import Preprocessing
from da_backbones.registry import CUSTOM
from da_backbones.routes import Route

type View = Callable[[Tensor], Tensor]
"""From uint8 images [n, channels, size, size] to floats in [0, 1]."""


class Prediction(NamedTuple):
    label: str
    confidence: float


class Classifier(nn.Module):
    """Preprocessing, encoder, head and class names.

    `info` is free-form JSON about how the model was made; it is saved with the model.
    """

    def __init__(
        self,
        encoder: Encoder,
        head: Head,
        classes: Sequence[str],
        info: dict[str, Any] | None = None,
        familiarity: Familiarity | None = None,
    ):
        super().__init__()
        self.encoder, self.head, self.familiarity = encoder, head, familiarity
        self.classes = tuple(classes)
        self.info = info or {}
        self.format_version = storage.FORMAT_VERSION
        self.eval()

    @property
    def preprocessing(self) -> Preprocessing:
        return self.encoder.preprocessing

    @property
    def device(self) -> torch.device:
        return self.encoder.features.mean.device

    @property
    def config(self) -> storage.Config:
        architecture, head = self.encoder.architecture, self.head.describe()
        familiarity = self.familiarity.describe() if self.familiarity else None
        own = self.encoder.features.backbone
        network = own.definition if isinstance(own, libraries.LibraryNetwork) else None
        return storage.Config(
            self.classes, self.preprocessing, architecture, head, self.info, familiarity, network
        )

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        encoder: nn.Module | None = None,
        device: Device = "cpu",
    ) -> Self:
        """Load a folder or a Hub id, strictly: one of ours, or a timm or transformers classifier.

        `encoder` is the user's own backbone, for a model that was trained on one.
        """
        place, folder = find_device(device), storage.locate(name, revision)
        if foreign := storage.load_foreign(folder):
            return cls._around(*foreign).to(place)
        config, loaded, head, familiarity = storage.load(folder, encoder)
        model = cls(loaded, head, config.classes, config.info, familiarity)
        model.format_version = storage.stored_version(folder)
        return model.to(place)

    @classmethod
    def from_module(
        cls,
        module: nn.Module,
        classes: Sequence[str] | None = None,
        preprocessing: Preprocessing | None = None,
    ) -> Self:
        """A copy of a module from standardised images to logits, one for each of `classes`.

        A timm model brings its preprocessing, and any `label_names`, in its `pretrained_cfg`.
        """
        stored = dict(getattr(module, "pretrained_cfg", {}))
        classes = stored.get("label_names") if classes is None else classes
        if classes is None or not (preprocessing or stored):
            raise ModelError(
                "a module does not say what its outputs mean or how its pictures are prepared; "
                "give Classifier.from_module(module, classes, Preprocessing(size, mean=, std=))"
            )
        pixels = preprocessing or libraries.timm_pixels(stored)
        return cls._around(copy.deepcopy(module), pixels, [*map(str, classes)])

    @classmethod
    def _around(cls, network: nn.Module, pixels: Preprocessing, classes: Sequence[str]) -> Self:
        encoder = Encoder(Architecture(CUSTOM, None), pixels, network)
        head = empty_head({"type": "logits"}, encoder.embedding.size, len(classes))
        return cls(encoder, head, classes)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write `model.safetensors` and `config.json`."""
        storage.save(self.config, self.state_dict(), Path(folder).expanduser())

    def forward(self, images: Tensor) -> Tensor:
        """Logits for float images in [0, 1], of shape [n, channels, size, size]."""
        logits: Tensor = self.head(self.encoder(images))
        return logits

    def predict(self, images: Pictures, precision: Precision = "auto") -> list[Prediction]:
        """The most likely class of each path, PIL image, encoded file, array or tensor."""
        best = (row.max(0) for _, row in self.stream(several(images), precision))
        return [Prediction(self.classes[int(index)], float(value)) for value, index in best]

    def probabilities(self, images: Pictures, precision: Precision = "auto") -> Tensor:
        """Probabilities of shape [images, classes]."""
        rows = [row for _, row in self.stream(several(images), precision)]
        return torch.stack(rows) if rows else torch.empty(0, len(self.classes))

    def stream(
        self,
        images: Iterable[ImageSource],
        precision: Precision = "auto",
        on_error: Callable[[int, ImageError], None] | None = None,
        views: Sequence[View] = (),
    ) -> Iterator[tuple[int, Tensor]]:
        """Yield each image's position and probabilities, holding two batches at most.

        An unreadable image raises `ImageError`, or goes to `on_error` and is passed over.
        Probabilities are the mean over the image as it is and any further `views` of it.
        """
        return (found[:2] for found in self.assess(images, precision, on_error, views))

    def assess(
        self,
        images: Iterable[ImageSource],
        precision: Precision = "auto",
        on_error: Callable[[int, ImageError], None] | None = None,
        views: Sequence[View] = (),
    ) -> Iterator[tuple[int, Tensor, float | None]]:
        """As `stream`, with each image's `unfamiliar` score, if the model has a `familiarity`."""
        route = Route(self.encoder, precision)
        batch_size, numbered = route.batch_size, enumerate(images)
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:

            def read_ahead() -> Iterator[list[tuple[int, NDArray[np.uint8] | ImageError]]]:
                batch = list(islice(numbered, batch_size))
                # Tiny images go in large pieces: a hand-over costs more than decoding one.
                piece = max(1, batch_size // 16) if batch_size < 256 else batch_size
                starts = range(0, len(batch), piece)
                return threads.map(self._read, [batch[i : i + piece] for i in starts])

            ahead = read_ahead()
            while batch := [item for piece in ahead for item in piece]:
                ahead = read_ahead()
                readable = {}
                for position, pixels in batch:
                    if not isinstance(pixels, ImageError):
                        readable[position] = pixels
                    elif on_error is None:
                        raise pixels
                    else:
                        on_error(position, pixels)
                if readable:
                    stacked = torch.from_numpy(np.stack(list(readable.values())))
                    yield from zip(readable, *self._score(stacked, route, views), strict=True)

    @torch.no_grad()
    def assess_features(self, features: Tensor) -> tuple[Tensor, list[float | None]]:
        """Probabilities and `unfamiliar` scores, for rows that `encoder.features` gave earlier."""
        with exact_arithmetic(self.device):
            embeddings = self.encoder.embedding(features.to(self.device))
            return self.head(embeddings).softmax(1).cpu(), self._unfamiliar(embeddings)

    def _unfamiliar(self, embeddings: Tensor) -> list[float | None]:
        if self.familiarity is None:
            return [None] * len(embeddings)
        return list(self.familiarity(embeddings).tolist())

    def _read(
        self, images: list[tuple[int, ImageSource]]
    ) -> list[tuple[int, NDArray[np.uint8] | ImageError]]:
        read: list[tuple[int, NDArray[np.uint8] | ImageError]] = []
        for position, image in images:
            try:
                read.append((position, self.preprocessing(image)))
            except ImageError as error:
                read.append((position, error))
        return read

    @torch.no_grad()
    def _score(
        self, pixels: Tensor, route: Route, views: Sequence[View]
    ) -> tuple[Tensor, list[float | None]]:
        device = self.device
        pixels = pixels.to(device).permute(0, 3, 1, 2)
        found: list[Tensor] = []
        with exact_arithmetic(device), torch.autocast(device.type, enabled=False):
            for images in chain([pixels / 255], (view(pixels) for view in views)):
                embeddings = self.encoder.embedding(route(images))
                if not found:
                    unfamiliar = self._unfamiliar(embeddings)
                found.append(self.head(embeddings).softmax(1))
        return torch.stack(found).mean(0).cpu(), unfamiliar
