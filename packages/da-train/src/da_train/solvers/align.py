"""The default over frozen features. docs/field.md gives its objective and its results."""

import torch
from torch import Tensor

from da_backbones import MixtureHead, unit_blocks
from da_train.solvers.calibration import likeliest_scale, scale_for_confidence
from da_train.solvers.constants import AlignConfig
from da_train.solvers.domains import Domains
from da_train.solvers.probe import Probe
from da_train.solvers.problem import Problem, Solution, Solver
from da_train.solvers.reading import aligned_scores, log_shares, read
from da_train.solvers.shares import Estimate, estimate_shares

_WORTH_SAYING = 0.2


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
        doubts: dict[str, str] = {}
        if problem.shares is None:
            estimate = estimate_shares(domains, config, problem.seed)
            # No class becomes impossible for want of an image.
            shares = estimate.shares.lerp(domains.source_shares, 1 / (len(estimate.counted) + 1))
            labelled = len(domains.answers)
            start = aligned_scores(domains, shares, config)
            reading = read(
                domains, start, shares, config, labelled / (labelled + config.source_images)
            )
            witnesses, doubts = (
                [start.argmax(1), estimate.aligned, estimate.counted],
                _doubts(estimate, domains),
            )
        else:
            start = aligned_scores(domains, problem.shares, config)
            reading, witnesses = read(domains, start, problem.shares, config), [start.argmax(1)]

        sharpness = likeliest_scale(reading.scores, reading.labels)
        logits = reading.logits(sharpness)
        agreed = torch.stack(witnesses) == logits.argmax(1)
        scale = scale_for_confidence(logits, (int(agreed.sum()) + 1) / (agreed.numel() + 2))
        target = domains.target
        head = MixtureHead.of(
            problem.widths,
            whitening=domains.basis @ target.whitening,
            centres=((target.mean - reading.offset) @ target.whitening)[None],
            weight=scale * sharpness * reading.weight.T[None],
            bias=scale * (sharpness * reading.bias + log_shares(reading.shares))[None],
            log_votes=torch.zeros(1),
        )

        def embed(features: Tensor, role: str) -> Tensor:
            rows = unit_blocks(features, problem.widths) @ domains.basis
            if role == "source":
                return domains.source.directions(rows)
            return target.directions(rows, reading.offset)

        return Solution(head, reading.shares, embed, doubts)


def _doubts(estimate: Estimate, domains: Domains) -> dict[str, str]:
    same = domains.source_shares
    counted = estimate.counted.bincount(minlength=len(same)) / len(estimate.counted)
    moved = float((counted - same).abs().sum() / 2)
    if moved < _WORTH_SAYING or len(domains.answers) >= len(same):
        return {}
    taken = "a new look" if estimate.trust > 1 / 2 else "new class shares"
    return {
        "shares": "Without labels, a new look cannot be told from new class shares here, and at "
        f"least {moved:.0%} of the predictions depend on which it is. This run assumes mostly "
        f"{taken}, and its confidence is lower for the doubt. If you know the target's class "
        "shares, give them with --shares."
    }
