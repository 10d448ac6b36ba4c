"""An audit's result, in words."""

import shlex
from pathlib import Path

from da_adapt.errors import UsageError
from da_adapt.judge.interval import Tally, accuracy_difference
from da_adapt.judge.metrics import points
from da_adapt.labelling.archive import Archive
from da_adapt.labelling.page import Labels, NoClass


def answer_text(archive: Archive, labels: Labels, run: Path) -> str:
    tally = _tally(archive, labels)
    if tally.unsure == sum(tally):
        raise UsageError("every label is `cannot tell`, so there is nothing to compare")
    difference = accuracy_difference(tally, archive.population)
    baseline, answer = archive.baseline_method, difference.answer
    estimate, low, high = (points(value) for value in difference)
    interval = "exact, as every disagreement has a label"
    if difference.low < difference.high:
        interval = f"95% interval {low} to {high}"
    lead = f"the adapted model is {answer} than {baseline}"
    if answer == "cannot tell":
        lead = f"these labels do not separate the adapted model from {baseline}"
    lines = [
        f"{answer.capitalize()}: {lead}.",
        f"Difference in accuracy on the {archive.population.images:,} target images: "
        f"{estimate} points ({interval}).",
        f"Of {sum(tally)} images on which they disagree, the adapted model is right on "
        f"{tally.wins}, {baseline} on {tally.losses}, and neither on {tally.both_wrong}"
        + (f"; {tally.unsure} could not be told or were skipped." if tally.unsure else "."),
    ]
    if answer != "cannot tell":
        adapted = "adapted" if archive.handed_over_baseline else "model"
        lines.append(f"Use {run / (adapted if answer == 'better' else 'baseline')}.")
    elif sum(tally) < len(archive.images):
        more = ["da", "audit", str(run), "--images", str(len(archive.images))]
        lines.append(f"More labels narrow the interval, and yours are kept: {shlex.join(more)}")
    return "\n".join(lines)


def _tally(archive: Archive, labels: Labels) -> Tally:
    # Stopping early leaves a fair sample, but an image that was passed over may be a hard one.
    reached = archive.images[: max(labels) + 1]
    given = [(labels.get(at, NoClass.UNSURE), image) for at, image in enumerate(reached)]
    wins = sum(label == image.adapted for label, image in given)
    losses = sum(label == image.baseline for label, image in given)
    unsure = sum(label is NoClass.UNSURE for label, _ in given)
    return Tally(wins, losses, len(given) - wins - losses - unsure, unsure)
