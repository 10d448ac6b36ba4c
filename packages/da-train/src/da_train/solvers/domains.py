"""The two domains, each centred and whitened by its own statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from da_backbones import unit_blocks
from da_train.solvers.constants import AlignConfig
from da_train.solvers.graph import Graph
from da_train.solvers.problem import Problem
from da_train.solvers.reach import Reach
from da_train.solvers.spaces import class_means, leading_directions, second_moment, whitening

# Limits on the cost. Neither changes the field suite's accuracy.
_MOST_TARGET_IMAGES, _WIDTH = 32_768, 256


@dataclass(frozen=True)
class Domain:
    rows: Tensor
    """Of length one, then projected on the directions that the two domains use most."""
    mean: Tensor
    whitening: Tensor

    def directions(self, rows: Tensor | None = None, offset: Tensor | None = None) -> Tensor:
        """From the domain's centre, which lies `offset` short of its mean."""
        whitened = self._whitened if rows is None else (rows - self.mean) @ self.whitening
        return normalize(whitened if offset is None else whitened + offset @ self.whitening)

    @cached_property
    def _whitened(self) -> Tensor:
        return (self.rows - self.mean) @ self.whitening


@dataclass(frozen=True)
class Domains:
    basis: Tensor
    source: Domain
    labels: Tensor
    target: Domain
    """The labelled target images, if there are any, are its first rows. Strays are left out."""
    target_features: Tensor
    """Of the same images, before the projection."""
    answers: Tensor
    graph: Graph
    source_shares: Tensor
    class_offsets: Tensor
    """From the source's mean to each class's mean."""
    class_directions: Tensor
    scatter: Tensor
    """Of the source's directions around their classes' means."""
    names: Tensor | None

    name_skill: float
    """Zero if the names do no better than chance on the source, and one if they never err."""

    @classmethod
    def of(cls, problem: Problem, config: AlignConfig) -> Self:
        classes, labels = problem.num_classes, problem.source_labels
        answers = labels[:0] if problem.shot_labels is None else problem.shot_labels
        old = unit_blocks(problem.source, problem.widths)
        new = features = unit_blocks(_target_rows(problem), problem.widths)
        basis = leading_directions(
            second_moment(old) + second_moment(new), max(_WIDTH, 2 * classes)
        )
        old, new = old @ basis, new @ basis

        covariance = second_moment(old - old.mean(0))
        source = Domain(old, old.mean(0), whitening(covariance, config.shrinkage))
        stays = Reach.of(old, new, source.whitening, config.stray_beyond).holds(new)
        stays[: len(answers)] = True
        new = new[stays]
        own = len(new) / (len(new) + config.source_images * classes)
        covariance = covariance.lerp(second_moment(new - new.mean(0)), own)
        target = Domain(new, new.mean(0), whitening(covariance, config.shrinkage))

        counts = labels.bincount(minlength=classes)

        def by_class(of_source: Tensor, of_target: Tensor) -> Tensor:
            """A class that the source lacks is known by its labelled target images."""
            answered = class_means(of_target[: len(answers)], answers, classes)
            return class_means(of_source, labels, classes).where(counts[:, None] > 0, answered)

        directions = source.directions()
        class_directions = by_class(directions, target.directions())
        names = None if problem.names is None else problem.names @ basis[: problem.widths[0]]
        answered = answers.bincount(minlength=classes) / max(1, len(answers))
        return cls(
            basis,
            source,
            labels,
            target,
            features[stays],
            answers,
            Graph.of(target.directions(), config.neighbours),
            normalize((counts / len(old)).where(counts > 0, answered), 1, 0),
            by_class(old - source.mean, new - target.mean),
            class_directions,
            second_moment(directions - class_directions[labels]),
            names,
            0.0 if names is None else _skill((old - source.mean) @ names.T, labels),
        )


def _target_rows(problem: Problem) -> Tensor:
    """The labelled images, then a sample of the others. An image that is both stands once."""
    shots, target = (
        problem.source[:0] if r is None else r for r in (problem.shots, problem.target)
    )
    if len(target) > _MOST_TARGET_IMAGES:
        order = torch.randperm(len(target), generator=torch.Generator().manual_seed(problem.seed))
        target = target[order[:_MOST_TARGET_IMAGES]]
    answered = {row.tobytes() for row in shots.numpy()}
    others = [index for index, row in enumerate(target.numpy()) if row.tobytes() not in answered]
    return torch.cat([shots, target[others]])


def _skill(scores: Tensor, labels: Tensor) -> float:
    chance = 1 / scores.shape[1]
    accuracy = float((scores.argmax(1) == labels).float().mean())
    return max(0.0, (accuracy - chance) / (1 - chance))
