"""The labels of an earlier run, which carry over to a run that starts from its model."""

from pathlib import Path

from da_adapt.run.folder import RECORD, RUN_FORMAT_VERSION
from da_adapt.run.labels import Labels
from da_adapt.run.saved import SavedRun
from da_data import Domain


def run_holding(model: Path | None) -> SavedRun | None:
    """The run whose folder, or whose `model/`, this is."""
    if model is None:
        return None
    folder = model.parent if model.name == "model" and not (model / RECORD).exists() else model
    run = SavedRun.load(folder)
    return run if run.record.get("format_version") == RUN_FORMAT_VERSION else None


def labelled_images(run: SavedRun) -> Domain | None:
    """Each target image whose class the user has given: its file, or else the run's copy."""
    labels, pictures = Labels.load(run.path), run.pictures
    answers = run.shot_answers | labels.judging | labels.teaching
    found = [(pictures.kept(image), x) for image, x in answers.items() if x in run.classes]
    if not (kept := [(file, answer) for file, answer in found if file]):
        return None
    files, names = zip(*kept, strict=True)
    return Domain.of(f"the labels of {run.path}", files, names)
