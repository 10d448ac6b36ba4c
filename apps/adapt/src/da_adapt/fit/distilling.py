"""Training a network to give another model's probabilities (Hinton et al., 2015)."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from da_adapt.fit.features import extractor_of
from da_adapt.fit.feeds import RESIDENT_BYTES_A_DOMAIN
from da_backbones import SMALL_NETWORKS, Classifier, Precision
from da_data import (
    Augmentation,
    Batches,
    DiskPool,
    Domain,
    TensorPool,
    decode_all,
)
from da_data.sampling import Sampler
from da_train import Optimization, Runtime, Task, Trainer
from da_train.methods.source_only import SourceOnly

_BATCH_SIZE, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 32, 15, 150, 3000
_STEPS_FROM_SCRATCH = 800
# No flips and no new colours, as the teacher's answer might not hold for those.
_AUGMENT = Augmentation(zoom=0.1, crop=0.25, stretch=0.1, rotate=0.15, shift=0.12, gamma=0.25)


@dataclass(frozen=True)
class Answered:
    """Images, with a probability for each of the run's classes."""

    domain: Domain
    answers: Tensor

    def __getitem__(self, chosen: Tensor) -> Self:
        return replace(self, domain=self.domain.select(chosen), answers=self.answers[chosen])


def usual_steps(model: Classifier, images: int) -> int:
    small = model.encoder.architecture.backbone in SMALL_NETWORKS
    fewest = _STEPS_FROM_SCRATCH if small else _FEWEST_STEPS
    return min(_MOST_STEPS, max(fewest, _EPOCHS * images // _BATCH_SIZE))


def teach(
    model: Classifier, taught: Answered, steps: int, seed: int, runtime: Runtime, label: str | None
) -> None:
    pixels, domain = model.preprocessing, replace(taught.domain, digests=())
    resident = len(domain) * pixels.channels * pixels.size**2 <= RESIDENT_BYTES_A_DOMAIN
    decoded = decode_all(domain, pixels)[1] if resident else torch.empty(0)
    pool = TensorPool(decoded) if len(decoded) == len(domain) else DiskPool(domain, pixels)
    # Drawn as a target is, in shuffled passes, so that the student learns the class shares too.
    labels = taught.answers.argmax(1).numpy()
    order = Sampler(labels, None, len(domain), _BATCH_SIZE, seed)
    batches = Batches(
        {"target": pool},
        {"source": labels},
        _BATCH_SIZE,
        seed,
        {"target": _AUGMENT},
        runtime.device,
    )
    lessons = (
        {"source": batch["target"], "source_labels": taught.answers[order.target(step)]}
        for step, batch in enumerate(batches(range(steps), ["target"]))
    )
    shape, size = (pixels.channels, pixels.size, pixels.size), model.encoder.embedding.size
    method = SourceOnly(model.encoder, Task(len(model.classes), size, shape, _BATCH_SIZE))
    method.add_module("head", model.head)
    Trainer(steps, _optimization(model), seed, runtime, progress=label).fit(method, lessons)


def _optimization(model: Classifier) -> Optimization:
    """Without BatchNorm, a pretrained network is ruined by a high rate."""
    small = model.encoder.architecture.backbone in SMALL_NETWORKS
    hardy = small or any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
    return Optimization(lr=1e-3 if hardy else 1e-4, weight_decay=0.05, warmup=0.1)


@torch.no_grad()
def logits_of(model: Classifier, domain: Domain, runtime: Runtime, precision: Precision) -> Tensor:
    extractor = extractor_of(model.eval().encoder, runtime, precision, cached=False)
    features = extractor.features(replace(domain, digests=()), None).to(runtime.device)
    logits: Tensor = model.to(runtime.device).head(model.encoder.embedding(features)).cpu()
    return logits
