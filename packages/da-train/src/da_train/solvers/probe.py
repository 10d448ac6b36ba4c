"""The baseline over frozen features: a linear model that never sees the unlabelled target."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from da_backbones import DirectionHead, unit_blocks
from da_train.solvers.calibration import likeliest_scale
from da_train.solvers.problem import Problem, Solution, Solver
from da_train.solvers.spaces import class_sums, shrunk

_CHECKED = 4096


@dataclass(frozen=True)
class ProbeConfig:
    ridge: float = 0.02
    """Added to the variance of each feature, as a share of the sum of the variances."""


@dataclass(frozen=True)
class Ridge:
    """A weighted least-squares fit of one-hot labels."""

    weight: Tensor
    bias: Tensor
    held_out: Tensor
    """Scores of some of the rows, each from a fit without that row."""
    held_out_labels: Tensor

    @classmethod
    def fit(
        cls, rows: Tensor, labels: Tensor, num_classes: int, ridge: float, weights: Tensor
    ) -> Self:
        weights = weights / weights.sum()
        mean, shares = weights @ rows, labels.bincount(weights, num_classes)
        weighted = (rows - mean) * weights[:, None]
        inverse = torch.linalg.inv(shrunk(weighted.T @ rows, ridge))
        weight = inverse @ class_sums(weighted, labels, num_classes).T

        some = slice(None, None, -(-len(rows) // _CHECKED))
        centred, truth = rows[some] - mean, one_hot(labels[some], num_classes)
        leverage = weights[some] * (1 + (centred @ inverse * centred).sum(1))
        errors = (centred @ weight + shares - truth) / (1 - leverage).clamp_min(1e-6)[:, None]
        return cls(weight, shares - mean @ weight, truth + errors, labels[some])

    def __call__(self, rows: Tensor) -> Tensor:
        return rows @ self.weight + self.bias


class Probe(Solver[ProbeConfig]):
    Config = ProbeConfig
    summary = "a linear model of the labelled images' frozen features; the baseline of align"

    def solve(self, problem: Problem) -> Solution:
        blocks = problem.widths
        rows, labels = problem.source, problem.source_labels
        weights = torch.ones(len(rows))
        if problem.shots is not None and problem.shot_labels is not None:
            # The two domains count the same, however few of the target's images have labels.
            each = max(1.0, len(rows) / len(problem.shots))
            weights = torch.cat([weights, torch.full([len(problem.shots)], each)])
            rows, labels = (
                torch.cat([rows, problem.shots]),
                torch.cat([labels, problem.shot_labels]),
            )
        rows = unit_blocks(rows, blocks)
        ridge = Ridge.fit(rows, labels, problem.num_classes, self.config.ridge, weights)
        scale = likeliest_scale(ridge.held_out, ridge.held_out_labels)
        head = DirectionHead.of(
            blocks,
            whitening=torch.eye(rows.shape[1]),
            centre=torch.zeros(rows.shape[1]),
            weight=scale * ridge.weight.T,
            bias=scale * ridge.bias,
        )
        shares = labels.bincount(minlength=problem.num_classes) / len(labels)
        return Solution(head, shares, lambda features, _: unit_blocks(features, blocks))


def held_out_accuracy(features: Tensor, labels: Tensor) -> float:
    """How well the probe tells the classes apart, on images that it was not fitted to."""
    classes, weights = int(labels.max()) + 1, torch.ones(len(labels))
    ridge = Ridge.fit(normalize(features), labels, classes, ProbeConfig.ridge, weights)
    return float((ridge.held_out.argmax(1) == ridge.held_out_labels).float().mean())
