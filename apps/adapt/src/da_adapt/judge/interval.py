"""From labels on a sample of the disagreements to the difference in accuracy on the target."""

from typing import NamedTuple

import numpy as np

from da_adapt.judge.metrics import Z_95, Difference


class Population(NamedTuple):
    """Counts of distinct target images."""

    images: int
    compared: int
    disagreements: int
    """Among those compared."""


class Tally(NamedTuple):
    wins: int
    losses: int
    both_wrong: int
    unsure: int = 0


def accuracy_difference(tally: Tally, population: Population) -> Difference:
    """Images on which the models agree cancel out, so the difference is the share of
    disagreements times the adapted model's lead among them."""
    wins, losses, both_wrong, unsure = tally
    images, compared, disagreements = population
    share = disagreements / compared
    told = wins + losses + both_wrong
    # Images that nobody could tell may be like the rest, or favour neither model: allow for both.
    leads = [
        bound
        for count in {told, told + unsure}
        for bound in _lead_interval(wins, losses, count, round(share * images))
    ]
    shares = _lead_interval(disagreements, 0, compared, images)
    corners = np.outer(leads, shares)
    return Difference(share * (wins - losses) / told, float(corners.min()), float(corners.max()))


def _lead_interval(wins: int, losses: int, count: int, total: int) -> tuple[float, float]:
    """Bounds on (wins − losses) / total, from `count` items drawn without replacement.

    Tango's score test, corrected for continuity and for a finite population, is put to every
    value that the unseen items allow. With none unseen, the answer is exact.
    """
    seen, unseen = wins - losses, total - count
    lead = np.arange(seen - unseen, seen + unseen + 1) / total
    # The likeliest share of losses at each lead is the root of a quadratic.
    linear = (2 * count - seen) * lead - wins - losses
    discriminant = linear**2 + 8 * count * losses * lead * (1 - lead)
    lost = (np.sqrt(discriminant.clip(0)) - linear) / (4 * count)
    variance = count * (2 * lost + lead * (1 - lead)).clip(0) * unseen / max(1, total - 1)
    plausible = lead[np.abs(seen - count * lead) - 1 <= Z_95 * np.sqrt(variance)]
    return float(plausible[0]), float(plausible[-1])
