"""Data that a Python program holds: arrays, tensors, lists of images and torch data sets."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from da_adapt.errors import UsageError
from da_backbones import ImageError, as_source, decode
from da_data import Data, Domain, load_domain

type AnyData = Data | Iterable[Any] | Dataset[Any]
"""Also images in memory: alone, each with its label, or as `(images, labels)`."""

_IN_MEMORY = (list, tuple, Iterator, np.ndarray, Tensor, Dataset, DataLoader)


def domain_of(data: Any, role: str, labelled: bool = True, split: str = "train") -> Domain:
    """As `load_domain`. Images in memory are taken once, so a random transform is drawn once."""
    if not isinstance(data, _IN_MEMORY):
        return load_domain(data, labelled=labelled, split=split)
    files, labels, name = [], [], f"the {role} data"
    with torch.random.fork_rng(devices=[]):  # So that a resumed run finds the same images.
        torch.default_generator.manual_seed(0)
        for number, (image, label) in enumerate(_items(data, name)):
            try:
                files.append(_file(image))
            except ImageError as error:
                raise UsageError(f"image {number} of {name}: {error}") from error
            labels.append(label)
    if not labelled:
        return Domain.of(name, files)
    if any(label is None for label in labels):
        raise UsageError(f"{name} needs a label for each image; give it as (images, labels)")
    classes = _class_names(data)
    numbers = {str(number): str(text) for number, text in enumerate(classes)}
    texts = [label_text(label) for label in labels]
    return Domain.of(name, files, [numbers.get(text, text) for text in texts], numbers)


def label_text(label: Any) -> str:
    if np.ndim(label) and len(label) != 1:
        raise UsageError(f"a label is one name or number, not {len(label)} values")
    value = label.item() if hasattr(label, "item") else label
    if value != value:
        raise UsageError("a label is missing (NaN); leave its image out")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _items(data: Any, name: str) -> Iterator[tuple[Any, Any]]:
    """Each image with its label, or with `None`."""
    data = data.dataset if isinstance(data, DataLoader) else data
    if isinstance(data, tuple) and len(data) == 2 and _are_labels(data[1]):
        images, labels = [image for image, _ in _items(data[0], name)], data[1]
        if len(images) != len(labels):
            raise UsageError(f"{name} has {len(images):,} images and {len(labels):,} labels")
        yield from zip(images, labels, strict=True)
        return
    if isinstance(data, Dataset) and isinstance(data, Sized):
        data = (
            data if isinstance(data, IterableDataset) else map(data.__getitem__, range(len(data)))
        )
    for item in data:
        if isinstance(item, dict) and "image" in item:
            yield item["image"], item.get("label")
        elif isinstance(item, tuple | list):
            yield item[0], item[1] if len(item) > 1 else None
        else:
            yield item, None


def _are_labels(values: Any) -> bool:
    """Whether the second of a pair is no image."""
    if isinstance(values, np.ndarray | Tensor):
        return values.ndim == 1 or values.shape[1:] == (1,)
    return isinstance(values, Sized) and not isinstance(values, str | bytes | tuple | dict)


def _class_names(data: Any) -> Sequence[object]:
    """torchvision's data sets name their label numbers. Subsets and loaders wrap them."""
    if hasattr(data, "classes") or not hasattr(data, "dataset"):
        return getattr(data, "classes", ())
    return _class_names(data.dataset)


def _file(image: Any) -> str | bytes:
    """A path, or the contents of a lossless file."""
    source = as_source(image)
    if not isinstance(source, Image.Image):
        return source if isinstance(source, bytes) else os.fspath(source)
    file = io.BytesIO()
    if source.mode in ("I", "I;16", "F"):  # Their range is settled for the whole domain.
        source.save(file, "tiff")
    else:
        decode(source).save(file, "png", compress_level=1, icc_profile=None)
    return file.getvalue()
