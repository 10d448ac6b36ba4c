"""One table of calls, which every shared test runs through."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

import da_losses as losses
from losses import references

CLASSES = 4


@dataclass
class Inputs:
    """Two domains' rows. They are `CLASSES` wide, so they serve as embeddings and as logits."""

    source: Tensor
    source_labels: Tensor
    target: Tensor
    target_labels: Tensor
    mask: Tensor

    def to(self, dtype):
        return self.with_rows(
            *(rows.detach().to(dtype).requires_grad_() for rows in (self.source, self.target))
        )

    def with_rows(self, source, target):
        return replace(self, source=source, target=target)

    @property
    def domains(self):
        return self.source, self.target

    @property
    def labelled(self):
        return self.source, self.source_labels, self.target, self.target_labels

    @property
    def unlabelled(self):
        return self.source, self.source_labels, self.target, CLASSES

    @property
    def paired(self):
        return self.target, self.source[torch.arange(len(self.target)) % len(self.source)]

    @property
    def layers(self):
        return [self.source, self.source[:, :2]], [self.target, self.target[:, :2]]

    @property
    def across(self):
        return self.source[:, None] - self.target, self.source_labels, self.target_labels

    @property
    def within(self):
        return self.source[:, None] - self.source


def draw(seed=0, sources=7, targets=6):
    """Loose clusters of three classes, so the fourth is absent."""
    random = torch.Generator().manual_seed(seed)

    def domain(size):
        labels = torch.randperm(size + 2, generator=random)[:size] % 3
        noise = torch.randn(size, CLASSES, generator=random, dtype=torch.float64)
        return torch.eye(CLASSES)[labels] + 0.5 * noise, labels

    mask = torch.arange(targets) % 3 != 1
    return Inputs(*domain(sources), *domain(targets), mask).to(torch.float64)


def memory():
    """The source remembers the absent class, and each domain lacks one that the other has."""
    means = torch.eye(CLASSES, dtype=torch.float64)
    return (
        losses.Prototypes(means, torch.tensor([2.0, 0, 1, 3])),
        losses.Prototypes(means + 0.3, torch.tensor([0.0, 2, 0, 1])),
    )


class Case(NamedTuple):
    loss: Callable
    reference: Callable
    arguments: Callable
    options: dict
    # Finite differences see through a detached quantity; the reference's gradient does not.
    detaches: bool

    def run(self, inputs, function=None):
        result = (function or self.loss)(*self.arguments(inputs), **self.options)
        return torch.stack(tuple(result)) if isinstance(result, tuple) else result


def case(name, arguments, detaches=False, **options):
    reference = getattr(references, name.removesuffix("_loss"))
    return Case(getattr(losses, name), reference, arguments, options, detaches)


def class_level(kernel):
    return lambda x: (*x.labelled, CLASSES, kernel)


def weighted_domains(x):
    return x.source[:, 0], x.target[:, 0], x.source[:, 1].abs(), x.mask.to(x.target.dtype)


CASES = {
    "distances": case("squared_distances", lambda x: x.domains),
    "kernel": case("gaussian_kernel", lambda x: [x.source], bandwidth=2.0),
    "class-level": case("class_level_loss", class_level("linear")),
    "class-level-gaussian": case("class_level_loss", class_level("gaussian"), bandwidth=2.0),
    "sample-level": case("sample_level_loss", lambda x: (*x.paired, x.target.flip(0), x.mask)),
    "tpn": case("tpn_loss", lambda x: x.unlabelled),
    "tpn-gaussian": case("tpn_loss", lambda x: x.unlabelled, True, kernel="gaussian"),
    "tpn-options": case(
        "tpn_loss", lambda x: x.unlabelled, threshold=0.8, temperature=0.5, alpha=0.3, beta=2.0
    ),
    "tpn-memory": case("tpn_loss", lambda x: x.unlabelled, memory=memory()),
    "tpn-memory-gaussian": case(
        "tpn_loss", lambda x: x.unlabelled, True, kernel="gaussian", memory=memory()
    ),
    "dsne": case("dsne_loss", lambda x: x.labelled, margin=0.5),
    "dsne-likelihood": case("dsne_likelihood_loss", lambda x: x.labelled),
    "ccsa": case("ccsa_loss", lambda x: x.labelled, margin=2.0),
    "consistency": case("consistency_loss", lambda x: (*x.paired, x.mask), True),
    "kl": case("kl_loss", lambda x: x.paired, True),
    "pseudo-label": case("pseudo_label_loss", lambda x: (x.target, x.target_labels, x.mask)),
    "entropy": case("entropy_loss", lambda x: [x.target]),
    "mmd": case("mmd_loss", lambda x: x.domains, True),
    "mmd-fixed": case("mmd_loss", lambda x: x.domains, bandwidth=2.0),
    "joint-mmd": case("joint_mmd_loss", lambda x: x.layers, True),
    "joint-mmd-fixed": case("joint_mmd_loss", lambda x: x.layers, bandwidth=2.0),
    "tensor-mmd": case("tensor_mmd_loss", lambda x: x.layers, True),
    "tensor-mmd-fixed": case("tensor_mmd_loss", lambda x: x.layers, bandwidth=2.0),
    "coral": case("coral_loss", lambda x: x.domains),
    "domain": case("domain_loss", lambda x: (x.source[:, 0], x.target[:, 0])),
    "domain-weighted": case("domain_loss", weighted_domains, True),
    "domain-confusion": case("domain_confusion_loss", lambda x: [x.target[:, 0]]),
    "fooling": case("fooling_loss", lambda x: [x.target[:, 0]]),
    "least-squares": case("least_squares_loss", lambda x: [x.target[:, 0]], goal=1.0),
    "disagreement": case("disagreement_loss", lambda x: x.paired),
    "class-balance": case("class_balance_loss", lambda x: [x.target]),
    "class-confusion": case("class_confusion_loss", lambda x: [x.target], True),
    "pair-group": case("pair_group_loss", lambda x: (x.within, *x.across)),
    "pair-confusion": case("pair_confusion_loss", lambda x: x.across),
}


def gradients(value, inputs):
    """The gradient of an uneven sum of `value`, so that errors in its entries cannot cancel."""
    if not value.requires_grad:
        return tuple(torch.zeros_like(rows) for rows in inputs.domains)
    weighted = value.flatten() * torch.arange(1, value.numel() + 1)
    return torch.autograd.grad(weighted.sum(), inputs.domains, materialize_grads=True)
