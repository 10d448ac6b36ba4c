"""The peers' side of each comparison, each with its library's documented set-up."""

from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torchvision import transforms

from da_backbones import SMALL_NETWORKS, default_preprocessing
from da_data import decode_all
from da_train.networks import Discriminator
from plain import loader
from timing import DEVICE, now, time_steps
from work import BATCH, RESNET, digit_domains, loss_clock, loss_inputs, step_clock


class _LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = SMALL_NETWORKS["lenet"].build(1, 28)
        self.embedding, self.head = nn.Linear(500, 10), nn.Linear(10, 10)

    def forward(self, images: Tensor, sample_weight: Tensor | None = None) -> Any:
        return self.head(self.embedding(self.features(images)))


class _Adversary(nn.Module):
    """skada expects the reversal and the sigmoid inside the discriminator."""

    def __init__(self) -> None:
        super().__init__()
        self.discriminator = Discriminator(10, 256)

    def forward(self, embeddings: Tensor, sample_weight: Tensor | None = None) -> Any:
        from skada.deep.modules import GradientReversalLayer

        return self.discriminator(GradientReversalLayer.apply(embeddings, 1)).sigmoid()


def skada_step(method: str) -> float:
    from skada.deep import DAN, DANN
    from skorch.callbacks import Callback

    source, target = digit_domains()
    pixels = [
        decode_all(d, default_preprocessing("lenet", channels=1))[1] for d in (source, target)
    ]
    images = (torch.cat(pixels) / 127.5 - 1).flatten().view(-1, 1, 28, 28).numpy()
    labels = np.concatenate([source.required_labels(), np.full(len(target), -1)])
    domains = np.repeat([1, -2], [len(source), len(target)])
    clock = step_clock()
    ticking = type("Ticking", (Callback,), {"on_batch_end": lambda *_, **__: clock.tick()})
    options = {
        "layer_name": "embedding",
        "batch_size": BATCH,
        "max_epochs": clock.steps * BATCH // len(source),
        "train_split": None,
        "optimizer": torch.optim.AdamW,
        "lr": 1e-3,
        "device": DEVICE.type,
        "callbacks": [ticking()],
        "verbose": 0,
    }
    if method == "dann":
        model = DANN(_LeNet(), domain_classifier=_Adversary(), **options)
    else:
        model = DAN(_LeNet(), **options)
    model.fit(images, labels, sample_domain=domains)
    return clock.seconds_a_step()


def plain_photo_step(photos: Path) -> float:
    changes = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    once = loader(photos, *changes, shuffle=True, drop_last=True, persistent_workers=True)
    network = timm.create_model(RESNET, num_classes=31).to(DEVICE)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    batches = chain.from_iterable(repeat(once))

    def step() -> None:
        images, labels = (tensor.to(DEVICE, non_blocking=True) for tensor in next(batches))
        optimizer.zero_grad()
        torch.autograd.backward(cross_entropy(network(images), labels))
        optimizer.step()

    return time_steps(step, step_clock(photos=True))


@torch.inference_mode()
def plain_predict(photos: Path) -> float:
    network = timm.create_model(RESNET, num_classes=31).to(DEVICE).eval()
    start = now()
    for images, _ in loader(photos, transforms.Resize(256), transforms.CenterCrop(224)):
        network(images.to(DEVICE, non_blocking=True)).softmax(1).cpu()
    return now() - start


def batch_hard_triplets(size: int) -> float:
    from pytorch_metric_learning import distances, losses, miners

    anchors, candidates, labels = loss_inputs(size)
    distance = distances.LpDistance(normalize_embeddings=False, power=2)
    miner = miners.BatchHardMiner(distance=distance)
    loss = losses.TripletMarginLoss(1.0, distance=distance)
    others = labels.clone()  # The same tensor would mean that the two sets are one.

    def step() -> None:
        triplets = miner(anchors, labels, ref_emb=candidates, ref_labels=others)
        loss(anchors, labels, triplets, candidates, others).backward()

    return time_steps(step, loss_clock(size))
