"""Fitting a model's sense of which images show none of its classes."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from da_backbones import Familiarity, unit_blocks
from da_train.solvers.constants import AlignConfig
from da_train.solvers.domains import Domains
from da_train.solvers.problem import Problem
from da_train.solvers.reach import Reach
from da_train.solvers.reading import source_scores

_MOST_TARGET_IMAGES, _TINY = 4096, 1e-6
_FAR = 3
"""Times the usual squared distance from a domain's centre."""
_UNSUITED = 2
"""Standard deviations over the usual misfit."""
_PULL = 0.8
_MEDIAN_DEVIATION = 0.6745
"""Of a standard normal distribution."""


def fit_familiarity(problem: Problem) -> Familiarity:
    """From any encoder's embeddings. It keeps statistics, and no image's own embedding."""
    config, target = AlignConfig(), problem.target
    if target is not None:
        target = target[:: len(target) // _MOST_TARGET_IMAGES + 1]
    elif problem.shots is None:
        target = problem.source
    domains = Domains.of(replace(problem, target=target), config)

    # What lies outside the basis counts as the source's narrowest direction does.
    basis, inside = domains.basis, domains.source.whitening
    outside = torch.linalg.matrix_norm(inside, 2) * (torch.eye(len(basis)) - basis @ basis.T)
    source, kept = unit_blocks(problem.source, problem.widths), domains.target_features
    reach = Reach.of(source, kept, basis @ inside @ basis.T + outside, _FAR)

    # One linear function stands for all the images' misfits, and evens out their noise.
    rows = normalize(kept @ reach.whitening - reach.centres[1])
    misfit = domains.graph.smoothed(_misfit(domains, config)[:, None], _PULL)[:, 0]
    weight = torch.linalg.solve(rows.T @ rows + torch.eye(len(basis)), rows.T @ misfit)
    # Images of no class lie on one side, so the other side gives the spread.
    fitted = rows @ weight
    middle = fitted.median()
    spread = ((middle - fitted.quantile(0.25)) / _MEDIAN_DEVIATION).clamp_min(_TINY)
    return Familiarity.of(
        problem.widths,
        whitening=reach.whitening,
        centres=reach.centres,
        weight=weight / spread,
        bias=-middle / spread - _UNSUITED,
    )


def _misfit(domains: Domains, config: AlignConfig) -> Tensor:
    """How badly each target image suits the source's best class, and the best name."""
    best, classes = source_scores(domains, domains.source_shares, config).max(1)
    fit = _standard(best)
    if domains.names is not None:
        fit = fit + domains.name_skill * _standard((domains.target.rows @ domains.names.T).amax(1))
    # The source cannot speak against a labelled image, or a class that only labels show.
    vouched = ~torch.isin(classes, domains.labels) | (torch.arange(len(fit)) < len(domains.answers))
    return -fit.clamp_min(0).where(vouched, fit)


def _standard(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + _TINY)
