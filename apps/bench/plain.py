"""What a user might write without this project: a float32 loop over SigLIP 2, then skada.

As a script it takes a source and a target folder, and prints its accuracy on the target.
"""

import os
import sys
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH = 32


def siglip() -> nn.Module:
    place, prefix = ("timm/ViT-B-16-SigLIP2", "open_clip_model.safetensors"), "visual.trunk."
    with safe_open(try_to_load_from_cache(*place) or hf_hub_download(*place), "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        tensors = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
    network = timm.create_model("vit_base_patch16_siglip_224.v2_webli")
    network.load_state_dict(tensors)
    return network.to(DEVICE).eval()


def loader(folder: object, *changes: object, **options: Any) -> DataLoader[Any]:
    steps = [*changes, transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
    images = ImageFolder(folder, transforms.Compose(steps))
    workers = min(8, os.process_cpu_count() or 1)
    # Forked, as Python's default would have each worker import torch again.
    return DataLoader(
        images,
        BATCH,
        num_workers=workers,
        pin_memory=DEVICE.type == "cuda",
        multiprocessing_context="fork",
        **options,
    )


@torch.inference_mode()
def features(network: nn.Module, folder: object) -> tuple[Tensor, Tensor]:
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    found = [(network(x.to(DEVICE)).cpu(), labels) for x, labels in loader(folder, resize)]
    rows, labels = map(torch.cat, zip(*found, strict=True))
    return rows, labels


def accuracy(source: str, target: str) -> float:
    """With optimal transport, the best of skada's shallow methods on the field suite."""
    from skada import OTMappingAdapter
    from sklearn.linear_model import LogisticRegression

    network = siglip()
    (old, labels), (new, truth) = features(network, source), features(network, target)
    old, new = (normalize(rows - rows.mean(0)) for rows in map(normalize, (old, new)))
    domains = np.repeat([1, -1], [len(old), len(new)])
    both = torch.cat([old, new]).double().numpy()
    moved = OTMappingAdapter().fit_transform(both, sample_domain=domains)[domains > 0]
    model = LogisticRegression(alpha=1, max_iter=300, class_weight="balanced")
    return float(model.fit(moved, labels.numpy()).score(new.numpy(), truth.numpy()))


if __name__ == "__main__":
    print(accuracy(*sys.argv[1:]))
