"""`da distil`: train a small network, or the user's own, on a run's answers and labels."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from da_adapt.errors import UsageError
from da_adapt.fit.again import domain_again
from da_adapt.fit.distilling import Answered, logits_of, teach, usual_steps
from da_adapt.fit.estimate import seconds_an_image
from da_adapt.fit.feeds import seeded
from da_adapt.fit.given import AnyModel, refuse_inside
from da_adapt.judge.outcome import Outcome
from da_adapt.read.pixels import in_words
from da_adapt.run.candidate import EMBEDDED
from da_adapt.run.folder import write_json
from da_adapt.run.labels import Labels
from da_adapt.ship.students import Student
from da_backbones import CUSTOM, Classifier, Device, Precision, storage
from da_data import (
    DataError,
    Domain,
    joined,
    match_classes,
)
from da_train import Runtime

RESULTS = "distil.json"
_HELD_OUT_ONE_IN, _FEWEST_CHECKED, _MOST_CHECKED = 10, 20, 1000


def distil(
    run: str | os.PathLike[str],
    into: AnyModel,
    out: str | os.PathLike[str],
    *,
    steps: int | None = None,
    encoder: nn.Module | None = None,
    precision: Precision = "auto",
    device: Device = "auto",
    quiet: bool = False,
) -> dict[str, Any]:
    """Train `into` to answer as the run's model does, write it to `out`, and return the results.

    `into` is a timm name, a small network's name, or a model as `adapt` takes for `from_model`.
    """
    out, runtime = Path(out).expanduser(), Runtime(precision, device)
    if runtime.processes > 1:
        raise UsageError("`da distil` runs in one process")
    refuse_inside(into, out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is in use; choose a new folder for --out")
    outcome = Outcome.load(Path(run).expanduser())
    if outcome.metrics["format_version"] == 1 or not outcome.run.size("target"):
        raise UsageError(f"{run} kept no answers for a TARGET to learn from; adapt again, with one")
    classes = outcome.run.classes_of(outcome.shipped)
    taught, checked = _lessons(outcome)
    with seeded(outcome.run.seed):
        student = Student.of(into, classes, encoder)
    model, news = student.model, [student.news]
    if (value_range := taught.domain.value_range) and student.library:
        news += [
            f"It learns from 8-bit pictures, in which {in_words(value_range)} is black to white."
        ]
    model.encoder.preprocessing = replace(model.preprocessing, value_range=value_range)
    if not quiet:
        print(*(f"{line}\n" for line in news if line), sep="", end="", file=sys.stderr)

    def measured() -> dict[str, float]:
        columns = [*match_classes(classes, model.classes).values()]
        said = logits_of(model, checked.domain, runtime, precision)[:, columns].argmax(1)
        return _scores(said, checked) | _costs(model, runtime, precision)

    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as unfinished:
        results: dict[str, Any] = {"teacher": _of_teacher(outcome, checked, runtime, precision)}
        results |= {"before": measured()} if student.knows_classes else {}
        in_its_order = taught.answers[:, [*match_classes(model.classes, classes).values()]]
        steps = steps or usual_steps(model, len(taught.domain))
        lesson = replace(taught, answers=in_its_order)
        teach(model, lesson, steps, outcome.run.seed, runtime, None if quiet else "distilling")
        results |= {"student": measured(), "steps": steps, "taught_images": len(taught.domain)}
        results["checked_images"] = len(checked.domain)
        results["checked_on"] = "target" if checked.domain.labels is None else "test"
        model.info = {"method": "distillation"}
        (folder := Path(unfinished, "model")).mkdir()
        student.write(folder)
        write_json(folder / RESULTS, results)
        if out.exists():
            out.rmdir()
        folder.rename(out)
    return results


def results_table(results: dict[str, Any]) -> list[list[str]]:
    models = {"teacher": "the run's model", "before": "yours, before", "student": "distilled"}
    styles = {"agreement": "{:.1%}", "accuracy": "{:.1%}", "megabytes": "{:,.1f}"}
    styles = {k: style for k, style in styles.items() if k in results["student"]}
    styles["milliseconds"] = "{:,.2f}"
    titles = {"megabytes": "MB", "milliseconds": "ms an image"}
    table = [["", *(titles.get(key, key) for key in styles)]]
    for model, title in models.items():
        if found := results.get(model):
            table.append(
                [title, *(x.format(found[k]) if k in found else "" for k, x in styles.items())]
            )
    return table


def _lessons(outcome: Outcome) -> tuple[Answered, Answered]:
    """What to train on, and other images to check on. Audit labels stay out of both."""
    run, target = outcome.run, _answered(outcome, "target")
    told = run.shot_answers | Labels.load(run.path).teaching
    ids = [digest.hex() for digest in target.domain.digests]
    usable = torch.tensor([told.get(image) != run.no_class.none for image in ids])
    checked = None
    if run.size("test"):
        test, seen = _answered(outcome, "test"), {*target.domain.digests}
        unseen = torch.tensor([digest not in seen for digest in test.domain.digests]).nonzero()
        checked = test[unseen[:_MOST_CHECKED, 0]] if len(unseen) >= _FEWEST_CHECKED else None
    if checked is None:
        free = torch.tensor([image not in told for image in ids]).nonzero()[:, 0]
        if not len(held := free[: min(_MOST_CHECKED, len(ids) // _HELD_OUT_ONE_IN)]):
            raise UsageError(f"{run.path} has too few target images to learn from")
        checked, kept_back = target[held], {ids[at] for at in held.tolist()}
        usable &= torch.tensor([image not in kept_back for image in ids])
    parts = [target[usable.nonzero()[:, 0]]]
    parts += [_answered(outcome, "shots")] if run.size("shots") else []
    answers, classes = torch.cat([x.answers for x in parts]), run.classes_of(outcome.shipped)
    for row, digest in enumerate(digest for part in parts for digest in part.domain.digests):
        if (name := told.get(digest.hex())) in classes:
            answers[row] = one_hot(torch.tensor(classes.index(name)), len(classes))
    return Answered(joined([part.domain.without_labels() for part in parts]), answers), checked


def _answered(outcome: Outcome, role: str) -> Answered:
    """From the run's data or, if that has gone, from the copies that it kept."""
    run, shipped = outcome.run, outcome.shipped
    top, shares = (part[:EMBEDDED] for part in shipped.outputs.predictions[role])
    answers = torch.zeros(len(top), len(run.classes_of(shipped))).scatter_(1, top.long(), shares)
    answers /= answers.sum(1, keepdim=True)
    try:
        return Answered(domain_again(run, role).select(range(len(top))), answers)
    except DataError as error:
        ids, labels = run.ids(role)[: len(top)], run.labels(role)
        files = {at: file for at, image in enumerate(ids) if (file := run.pictures.kept(image))}
        if not files:
            raise
        print(f"using the run's {len(files):,} {role} pictures, as {error}", file=sys.stderr)
    domain = replace(
        Domain.of(role, [*files.values()]),
        labels=None if labels is None else labels[[*files]].numpy(),
        digests=tuple(bytes.fromhex(ids[at]) for at in files),
        value_range=(kept := run.record["value_ranges"][role]) and tuple(kept),
    )
    return Answered(domain, answers[[*files]])


def _scores(said: Tensor, checked: Answered) -> dict[str, float]:
    found = {"agreement": float((said == checked.answers.argmax(1)).double().mean())}
    if (truth := checked.domain.labels) is not None:
        found["accuracy"] = float(np.mean(said.numpy() == truth))
    return found


def _costs(model: Classifier, runtime: Runtime, precision: Precision) -> dict[str, float]:
    size = sum(tensor.nbytes for tensor in model.state_dict().values())
    seconds = seconds_an_image(model.encoder, runtime, precision)
    return {"megabytes": size / 1e6, "milliseconds": 1000 * seconds}


def _of_teacher(
    outcome: Outcome, checked: Answered, runtime: Runtime, precision: Precision
) -> dict[str, float]:
    folder = outcome.run.path / "model"
    found, config = _scores(checked.answers.argmax(1), checked), storage.read_config(folder)
    if config.architecture.backbone == CUSTOM and not config.network:  # It cannot be run here.
        return found | {"megabytes": (folder / storage.WEIGHTS).stat().st_size / 1e6}
    return found | _costs(Classifier.from_pretrained(folder), runtime, precision)
