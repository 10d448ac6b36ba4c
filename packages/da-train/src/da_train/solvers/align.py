"""The default over frozen features. docs/field.md gives its objective and its results."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from da_backbones import DirectionHead, unit_blocks
from da_train.solvers.calibration import likeliest_scale, scale_for_confidence
from da_train.solvers.constants import AlignConfig
from da_train.solvers.domains import Domains
from da_train.solvers.probe import Probe
from da_train.solvers.problem import Problem, Solution, Solver
from da_train.solvers.reading import Reading, aligned_scores, log_shares, read
from da_train.solvers.shares import Estimate, estimate_shares

_WORTH_SAYING, _FOLDS, _ENOUGH_TO_CHECK = 0.2, 5, 10


class Align(Solver[AlignConfig]):
    Config = AlignConfig
    summary = (
        "aligns the domains' frozen features, and lets the target's clusters correct the labels"
    )

    def solve(self, problem: Problem) -> Solution:
        if problem.target is None and problem.shots is None:
            return Probe().solve(problem)
        config = self.config
        domains = Domains.of(problem, config)
        labelled, doubts = len(domains.answers), dict[str, str]()
        if problem.shares is None:
            estimate = estimate_shares(domains, config, problem.seed)
            # No class becomes impossible for want of an image.
            shares = estimate.shares.lerp(domains.source_shares, 1 / (len(estimate.counted) + 1))
            # The shares follow the reading as far as they are in doubt, or labels steady it.
            freedom = 1 - estimate.trust * config.source_images / (labelled + config.source_images)
            witnesses, doubts = [estimate.aligned, estimate.counted], _doubts(estimate, domains)
        else:
            shares, freedom, witnesses = problem.shares, 0, []
        start = aligned_scores(domains, shares, config)
        read_with = partial(read, domains, start, shares, config, freedom)
        reading = read_with()

        sharpness = likeliest_scale(reading.scores, reading.labels)
        if labelled >= _ENOUGH_TO_CHECK:
            scale = _checked_scale(read_with, sharpness, domains.answers)
        else:
            logits = reading.logits(sharpness)
            agreed = torch.stack([start.argmax(1), *witnesses]) == logits.argmax(1)
            scale = scale_for_confidence(logits, (int(agreed.sum()) + 1) / (agreed.numel() + 2))
        target = domains.target
        head = DirectionHead.of(
            problem.widths,
            whitening=domains.basis @ target.whitening,
            centre=(target.mean - reading.offset) @ target.whitening,
            weight=scale * sharpness * reading.weight.T,
            bias=scale * (sharpness * reading.bias + log_shares(reading.shares)),
        )

        def embed(features: Tensor, role: str) -> Tensor:
            rows = unit_blocks(features, problem.widths) @ domains.basis
            if role == "source":
                return domains.source.directions(rows)
            return target.directions(rows, reading.offset)

        return Solution(head, reading.shares, embed, doubts)


def _checked_scale(read_with: Callable[..., Reading], sharpness: float, answers: Tensor) -> float:
    """The factor on the logits that the answers bear out, when each is held out of the fit."""
    positions = torch.arange(len(answers))
    folds = [positions % _FOLDS == fold for fold in range(_FOLDS)]
    logits = [read_with(positions[~held]).logits(sharpness)[positions[held]] for held in folds]
    scale = likeliest_scale(torch.cat(logits), torch.cat([answers[held] for held in folds]))
    # The fewer the answers, the more a fit misses those that are held out.
    return scale * (1 + _ENOUGH_TO_CHECK / len(answers))


def _doubts(estimate: Estimate, domains: Domains) -> dict[str, str]:
    same = domains.source_shares
    counted = estimate.counted.bincount(minlength=len(same)) / len(estimate.counted)
    moved = float((counted - same).abs().sum() / 2)
    if moved < _WORTH_SAYING or len(domains.answers) >= max(len(same), _ENOUGH_TO_CHECK):
        return {}
    taken = "a new look" if estimate.trust > 1 / 2 else "new class shares"
    return {
        "shares": "Without labels, a new look cannot be told from new class shares here, and at "
        f"least {moved:.0%} of the predictions depend on which it is. This run assumes mostly "
        f"{taken}, and its confidence allows for the doubt. If you know the target's class "
        "shares, give them with --shares."
    }
