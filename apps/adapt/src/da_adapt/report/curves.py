"""What changed over training: the predictions on fixed images, and the losses."""

from collections.abc import Callable

import torch
from torch import Tensor

from da_adapt.judge.outcome import Outcome
from da_adapt.report.charts import Chart, Series, chart
from da_adapt.report.colours import ADAPTED, BASELINE, SOURCE, TARGET, class_colour

_MOST_CLASSES = 10

type Snapshots = dict[int, dict[str, Tensor]]


def behaviour(outcome: Outcome) -> list[Chart]:
    snapshots = outcome.adapted.outputs.snapshots
    if not snapshots:
        return []
    run = outcome.run
    role = next(filter(run.size, ("target", "test")), None)
    charts = [_confidence(snapshots, role)]
    if role:
        charts.append(_class_shares(snapshots, role, run.classes))
    if run.size("test"):
        charts.append(_pseudo_label_error(snapshots, outcome))
    return charts


def losses(log: list[dict[str, float]]) -> list[Chart]:
    """A chart for each logged value, as their scales differ."""
    names = dict.fromkeys(name for row in log for name in row if name != "step")
    logged = {name: [(row["step"], row[name]) for row in log if name in row] for name in names}
    return [chart(name, "", [Series(name, ADAPTED, points)]) for name, points in logged.items()]


def _means(
    snapshots: Snapshots, values: Callable[[dict[str, Tensor]], Tensor]
) -> list[tuple[float, float]]:
    return [(step, float(values(s).float().mean().nan_to_num())) for step, s in snapshots.items()]


def _confidence(snapshots: Snapshots, role: str | None) -> Chart:
    def line(role: str, colour: str) -> Series:
        return Series(role, colour, _means(snapshots, lambda s: s[f"{role}_confidence"]))

    lines = [line("source", SOURCE), *([line(role, TARGET)] if role else [])]
    note = "The mean probability of the predicted class. It can rise while accuracy falls."
    return chart("Confidence", note, lines, percent=True)


def _class_shares(snapshots: Snapshots, role: str, classes: tuple[str, ...]) -> Chart:
    predicted = [snapshot[f"{role}_labels"] for snapshot in snapshots.values()]
    shares = torch.stack([p.bincount(minlength=len(classes)) / len(p) for p in predicted])
    largest = shares[-1].argsort(descending=True, stable=True)[:_MOST_CLASSES].sort().values
    lines = [
        Series(
            classes[i], class_colour(i), list(zip(snapshots, shares[:, i].tolist(), strict=True))
        )
        for i in largest.tolist()
    ]
    which = f"the {len(lines)} largest classes" if len(lines) < len(classes) else "each class"
    note = f"The share of {role} images given to {which}. One that takes over means collapse."
    return chart("Class shares", note, lines, percent=True)


def _pseudo_label_error(snapshots: Snapshots, outcome: Outcome) -> Chart:
    labels = outcome.run.labels("test")
    assert labels is not None
    truth = labels[positions := outcome.adapted.outputs.final["test_positions"]]

    def wrong(snapshot: dict[str, Tensor]) -> Tensor:
        return snapshot["test_labels"] != truth

    def wrong_though_sure(snapshot: dict[str, Tensor]) -> Tensor:
        return wrong(snapshot)[snapshot["test_confidence"].topk((len(truth) + 1) // 2).indices]

    lines = [
        Series("all", ADAPTED, _means(snapshots, wrong)),
        Series("the surer half", TARGET, _means(snapshots, wrong_though_sure)),
    ]
    if before := outcome.models.get("baseline"):
        said = {"test_labels": before.outputs.predictions["test"].labels[positions]}
        level = _means(dict.fromkeys((0, max(snapshots)), said), wrong)
        lines.append(Series("finished baseline", BASELINE, level, dashed=True))
    note = f"How often the model's own labels are wrong, on {len(truth):,} test images."
    return chart("Pseudo-label error", note, lines, percent=True)
