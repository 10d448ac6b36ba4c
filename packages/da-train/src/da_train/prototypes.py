"""Prototypes that outlive a batch: running ones for training, and the final three sets."""

import torch
from torch import Tensor, nn

from da_backbones import PrototypeHead, PrototypeSet
from da_losses import Prototypes, prototype_scores, prototypes, pseudo_labels
from da_train.method import Task

# With fewer than this many images a class in a batch, a batch's own prototypes are too noisy.
_IMAGES_A_CLASS = 4
# A running prototype weighs as much as this many images, so each new one moves it a little.
_REMEMBERED_IMAGES = 4.0
_SWEEP_ROWS = 8192


class PrototypeMemory(nn.Module):
    """Running source and target prototypes. It stays empty when all classes fit a batch."""

    means: Tensor
    counts: Tensor

    def __init__(self, task: Task):
        super().__init__()
        self.num_classes = task.num_classes
        self.needed = task.batch_size < _IMAGES_A_CLASS * task.num_classes
        self.register_buffer("means", torch.zeros(2, task.num_classes, task.embedding_size))
        self.register_buffer("counts", torch.zeros(2, task.num_classes))

    def recall(self) -> tuple[Prototypes, Prototypes] | None:
        return (self._of(0), self._of(1)) if self.needed else None

    def source_scores(self, source: Tensor, labels: Tensor, temperature: float) -> Tensor:
        own = prototypes(source, labels, self.num_classes)
        return prototype_scores(source, own.merge(self._of(0)) if self.needed else own, temperature)

    @torch.no_grad()
    def learn_source(self, source: Tensor, labels: Tensor) -> None:
        if self.needed:
            self._learn(0, prototypes(source, labels, self.num_classes))

    @torch.no_grad()
    def learn_target(self, target: Tensor, temperature: float, threshold: float) -> None:
        if self.needed:
            guess = pseudo_labels(prototype_scores(target, self._of(0), temperature), threshold)
            self._learn(1, prototypes(target, guess.labels, self.num_classes, guess.confident))

    def _of(self, domain: int) -> Prototypes:
        return Prototypes(self.means[domain], self.counts[domain])

    def _learn(self, domain: int, batch: Prototypes) -> None:
        merged = batch.merge(self._of(domain))
        self.means[domain] = merged.means
        self.counts[domain] = merged.counts.clamp(max=_REMEMBERED_IMAGES)


def prototype_head(
    source: Tensor,
    source_labels: Tensor,
    target: Tensor,
    num_classes: int,
    temperature: float,
    threshold: float,
    use: PrototypeSet,
) -> PrototypeHead:
    """Eq. 4 over the whole training set. A class that no target took keeps its source prototype."""
    empty = Prototypes(
        source.new_zeros(num_classes, source.shape[1]), source.new_zeros(num_classes)
    )
    of_source = of_target = empty
    for rows, labels in zip(
        source.split(_SWEEP_ROWS), source_labels.split(_SWEEP_ROWS), strict=True
    ):
        of_source = of_source.merge(prototypes(rows, labels, num_classes))
    for rows in target.split(_SWEEP_ROWS):
        labels, confident = pseudo_labels(prototype_scores(rows, of_source, temperature), threshold)
        of_target = of_target.merge(prototypes(rows, labels, num_classes, confident))
    target_means = torch.where(of_target.present[:, None], of_target.means, of_source.means)
    combined = of_source.merge(of_target)
    return PrototypeHead(of_source.means, target_means, combined.means, use, temperature)
