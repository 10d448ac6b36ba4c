"""The work that both sides of a comparison are given."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor

import plain
from da_data import Domain, load_domain, sample
from timing import DEVICE, StepClock

BATCH, PHOTO_BATCH = 128, plain.BATCH
"""A domain."""
RESNET = "resnet50.tv_in1k"
_DIGIT_BATCHES = 30
_EMBEDDING = 128


def step_clock(photos: bool = False) -> StepClock:
    return StepClock(1, 3) if photos and DEVICE.type == "cpu" else StepClock(30, 7)


def loss_clock(size: int) -> StepClock:
    return StepClock(max(1, 2048 // size), 5)


def digit_domains() -> tuple[Domain, Domain]:
    source, target = (load_domain(name) for name in ("usps", "mnist"))
    return sample(source, _DIGIT_BATCHES * BATCH, 0), sample(target, _DIGIT_BATCHES * BATCH, 0)


def office_photos(folder: Path, every: int = 16) -> Path:
    """Class folders with one in `every` of the files of Office-31's three domains."""
    for name in ("amazon", "dslr", "webcam"):
        domain = load_domain(f"office31/{name}")
        for index in range(0, len(domain), every):
            copy = folder / domain.classes[domain.required_labels()[index]] / f"{name}-{index}.jpg"
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(domain.image_name(index), copy)
    return folder


def field_pair() -> tuple[Path, Path]:
    task = Path(os.environ["DA_DATA"], "field", "blood_cells")
    return task / "bccd", task / "jtsc"


def field_photos(folder: Path, count: int, size: tuple[int, int] | None = None) -> Path:
    """Aerial photographs of 256 pixels a side, or enlarged to `size` with a sensor's noise."""
    files = sorted(Path(os.environ["DA_DATA"], "field", "aerial_scale", "near").glob("*/*"))
    grain = np.random.default_rng(0).integers(-8, 9, (*(size or (1, 1))[::-1], 1), np.int16)
    for file in files[:: len(files) // count][:count]:
        copy = folder / file.parent.name / file.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if size is None:
            shutil.copyfile(file, copy)
            continue
        pixels = np.asarray(Image.open(file).convert("RGB").resize(size)) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(copy, "jpeg", quality=90)
    return folder


def resnet_folder(photos: Path) -> str:
    """ResNet-50's files, beside `photos`. Random weights take as long as trained ones."""
    folder = photos.with_name("resnet")
    if not folder.exists():
        folder.mkdir()
        save_file(timm.create_model(RESNET).state_dict(), folder / "model.safetensors")
        name, tag = RESNET.split(".")
        config = {"architecture": name, "pretrained_cfg": {"tag": tag}}
        (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def loss_inputs(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Anchors, candidates, and the labels of both."""
    torch.manual_seed(0)
    anchors, candidates = torch.randn(2, size, _EMBEDDING, device=DEVICE)
    labels = torch.arange(size, device=DEVICE) % 10
    return anchors.requires_grad_(), candidates.requires_grad_(), labels
