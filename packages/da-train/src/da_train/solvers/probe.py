"""The baseline over frozen features: a linear model that never sees the unlabelled target."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from da_backbones import MixtureHead, unit_blocks
from da_train.solvers.problem import Problem, Solution, Solver


@dataclass(frozen=True)
class ProbeConfig:
    pass


class Probe(Solver[ProbeConfig]):
    Config = ProbeConfig
    summary = "a linear model of the labelled images' frozen features; the baseline of align"

    def centre(self, problem: Problem) -> Tensor:
        return problem.source

    def solve(self, problem: Problem) -> Solution:
        blocks = problem.blocks or (problem.source.shape[1],)
        rows, labels = unit_blocks(problem.source, blocks), problem.source_labels
        head = MixtureHead(blocks, 1, problem.num_classes)
        weight = _ridge(normalize(rows - rows.mean(0)), labels, problem.num_classes)
        head.load_state_dict(
            {
                "whitening": torch.eye(rows.shape[1]),
                "centres": unit_blocks(self.centre(problem), blocks).mean(0)[None],
                "weight": 10 * weight.T[None],
                "bias": torch.zeros(1, problem.num_classes),
                "log_votes": torch.zeros(1),
            }
        )
        shares = one_hot(labels, problem.num_classes).float().mean(0)
        return Solution(head, shares, lambda features, _: unit_blocks(features, blocks))


def held_out_accuracy(features: Tensor, labels: Tensor) -> float:
    """How well a linear model tells the classes apart, on images that it was not fitted to."""
    rows = normalize(normalize(features) - normalize(features).mean(0))
    folds, right = torch.arange(len(rows)) % 5, 0
    for held in (folds == fold for fold in range(5)):
        weight = _ridge(rows[~held], labels[~held], int(labels.max()) + 1)
        right += int(((rows[held] @ weight).argmax(1) == labels[held]).sum())
    return right / len(rows)


def _ridge(rows: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    gram = rows.T @ rows + torch.eye(rows.shape[1])
    weight: Tensor = torch.linalg.solve(gram, rows.T @ one_hot(labels, num_classes).float())
    return weight
