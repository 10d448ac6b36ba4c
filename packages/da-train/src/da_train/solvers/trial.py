"""The verdict of a few labels on whether to replace a user's own model."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from da_backbones import unit_blocks
from da_train.solvers.probe import ProbeConfig, Ridge
from da_train.solvers.problem import Problem, Solution
from da_train.solvers.spaces import standardised

_MOST_IMAGES = 2000
_WEIGHTS = [4 * (step + 0.5) / 9 for step in range(9)]
"""On scores of unit variance: from a model that guesses to one that hardly errs."""
_SLIPS = 0.05
"""The share of labels that follow neither model."""


@dataclass(frozen=True)
class Trial:
    """Whether labels show a solution to beat the given model, on the whole target.

    Counting wins would mislead, as `da label` asks about the images that are hardest for it.
    So the truth is taken to follow a weighted sum of the two models' scores. The labels say which
    weights are likely, whichever images they are for, and the weights say which model is better.
    """

    features: Tensor
    """The labelled images come first, and no image stands twice."""
    widths: tuple[int, ...]
    given: Tensor
    answers: Tensor
    known: Tensor
    """For each image of the target, its label or −1."""

    @classmethod
    def of(cls, problem: Problem, opinions: Tensor, of_shots: Tensor) -> Self:
        """Takes the given model's logits for the target's first images, and for the shots."""
        parts = problem.shots, problem.shot_labels, problem.target
        shots, answers, target = (x for x in parts if x is not None)
        told = {row.tobytes(): x for row, x in zip(shots.numpy(), answers.tolist(), strict=True)}
        known = torch.tensor([told.get(x.tobytes(), -1) for x in target[: len(opinions)].numpy()])
        fair = of_shots.isfinite().all(1).nonzero()[:_MOST_IMAGES, 0]
        others = (known < 0).nonzero()[:_MOST_IMAGES, 0]
        given = standardised(torch.cat([of_shots[fair], opinions[others]]))
        given = pad(given, (0, problem.num_classes - given.shape[1]))
        return cls(
            torch.cat([shots[fair], target[others]]), problem.widths, given, answers[fair], known
        )

    def amended(self, labels: Tensor) -> Tensor:
        return labels.where(self.known < 0, self.known)

    def log_odds(self, solution: Solution) -> float:
        """The log of the Bayes factor for the solution being the more accurate."""
        count, classes = len(self.answers), self.given.shape[1]
        if not count or len(self.features) < 2:
            return 0.0
        labels = torch.cat([self.answers, solution.head(self.features[count:]).argmax(1)])
        # A last layer recalls the images that taught it, so each is left out of its own fit.
        rows, alike = unit_blocks(self.features, self.widths), torch.ones(len(labels))
        new = standardised(Ridge.fit(rows, labels, classes, ProbeConfig.ridge, alike).held_out)
        ours, theirs = new.argmax(1, keepdim=True), self.given.argmax(1, keepdim=True)
        likelihoods: dict[bool, list[Tensor]] = {True: [], False: []}
        for of_given, of_new in product(_WEIGHTS, repeat=2):
            truth = (of_given * self.given + of_new * new).softmax(1)
            gains = bool(truth.gather(1, ours).sum() > truth.gather(1, theirs).sum())
            answered = (1 - _SLIPS) * truth[range(count), self.answers] + _SLIPS / classes
            likelihoods[gains].append(answered.log().sum())
        if not all(likelihoods.values()):  # The two models give the same answers.
            return 0.0
        wins, losses = (
            torch.stack(x).logsumexp(0) - math.log(len(x)) for x in likelihoods.values()
        )
        return float(wins - losses)
