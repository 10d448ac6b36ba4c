"""What to do next with a run, and whether more labels would help."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from da_adapt.judge.audit import checked_images
from da_adapt.judge.outcome import Outcome
from da_adapt.run.commands import command
from da_adapt.run.labels import Labels, Round
from da_train.risk import least_trust

_RECENT_LABELS, _SETTLED_BELOW = 15, 0.02
_GOOD_ENOUGH = 0.95
_ERROR_LIMITS = (0.05, 0.1)


class Step(NamedTuple):
    reason: str
    command: str

    def __str__(self) -> str:
        return f"Next: {self.reason}\n  {self.command}"


def recent_change(rounds: Sequence[Round]) -> Round:
    """The last few labels together: their number, and at most what share they changed."""
    changed, since = 0.0, 0
    for before, one in reversed(list(zip([Round(0, 0.0), *rounds], rounds, strict=False))):
        changed, since = changed + one.changed, rounds[-1].labels - before.labels
        if since >= _RECENT_LABELS:
            break
    return Round(since, min(1.0, changed))


def has_settled(rounds: Sequence[Round]) -> bool:
    labels, changed = recent_change(rounds)
    return labels >= _RECENT_LABELS and changed < _SETTLED_BELOW


def progress_text(rounds: Sequence[Round]) -> str:
    if not rounds:
        return ""
    labels, changed = recent_change(rounds)
    outlook = "so more are likely to help" if changed >= _SETTLED_BELOW else "too few to go by"
    if has_settled(rounds):
        outlook = "so more will add little"
    return (
        f"The last {labels} labels changed {changed:.1%} of the model's other answers, {outlook}."
    )


def next_step(outcome: Outcome, shared: bool = False) -> Step:
    """Teach, then measure, then use.

    Paths are absolute, so that it works from any folder, unless it may be `shared` with others.
    """
    run, metrics = outcome.run, outcome.metrics
    path = Path(run.path.resolve().name) if shared else run.path.absolute()
    audit = metrics.get("audit", {})
    accuracy = metrics.get("accuracy", audit.get("accuracy"))
    if run.size("target"):
        if not run.taught and (accuracy is None or accuracy < _GOOD_ENOUGH):
            reason = "label the images that teach the model most; 50 take about five minutes."
            return Step(reason, command("label", path))
        if accuracy is None:
            reason = "label 50 random images, to learn how accurate the model is."
            return Step(reason, command("audit", path))
        if accuracy < _GOOD_ENOUGH and not has_settled(Labels.load(run.path).rounds):
            return Step("the model is still learning, so label more.", command("label", path))
    data = next(filter(None, map(run.record["arguments"].get, ("target", "test", "source"))), None)
    if data is None:  # It was all in memory.
        return Step(
            "write the model as one ONNX file.",
            command("export", path, "--onnx", path / "model.onnx"),
        )
    use = ["predict", path, "IMAGES" if shared else data, "--out", "predictions.csv"]
    if metrics["verdict"]["answer"] == "worse" and outcome.shipped is outcome.adapted:
        use[1] = path / "baseline"
        return Step("use the baseline, as it did better.", command(*use))
    if metrics["verdict"]["answer"] == "better" and outcome.shipped is not outcome.adapted:
        use[1] = path / "adapted"
        return Step("use the adapted model, as it did better.", command(*use))
    for limit in _ERROR_LIMITS if audit else ():
        if least_trust(checked_images(audit), limit) is not None:
            reason = f"use the model. It marks images for review, to keep errors under {limit:.0%}."
            return Step(reason, command(*use, "--max-error", limit))
    return Step("use the model, on these images or on new ones.", command(*use))
