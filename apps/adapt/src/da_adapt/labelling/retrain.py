"""Training a small network again with the labels. A new head alone gains it little."""

import copy
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from da_adapt.fit.familiarity import problem_of, with_familiarity
from da_adapt.fit.feeds import Feeds
from da_adapt.fit.fitted import Fitted, final_view
from da_adapt.fit.look import look_at
from da_adapt.fit.plan import Planner
from da_adapt.fit.training import train
from da_adapt.read.inputs import Inputs
from da_adapt.run.candidate import Candidate
from da_adapt.run.folder import RunFolder
from da_adapt.run.labels import Answers
from da_adapt.run.saved import SavedRun
from da_adapt.settings.parsing import fill
from da_adapt.settings.request import AUTO_TRAINED, Algorithm, Request
from da_adapt.settings.sections import OF_A_RUN, Settings
from da_backbones import Classifier, Device, storage
from da_data import Domain, fingerprinted
from da_train import METHODS, Runtime


def retrain(
    run: SavedRun, base: Candidate, inputs: Inputs, answers: Answers, device: Device
) -> None:
    """From the start, as `base` was trained. The result is the run's latest candidate."""
    started, taught = time.perf_counter(), _with_answers(run, inputs, answers)
    algorithm, settings = _plan(base, taught)
    feeds = Feeds(Runtime(settings.computation.precision, device), {}, progress=True)
    for some in (inputs, taught):
        feeds.readable([settings], some)
    guide = None
    if base.guide:
        model = Classifier.from_pretrained(run.candidates[base.guide].path)
        feeds.runtime.place(model)
        guide = Fitted(model.encoder, model.head, {})
    shares = run.shares_given(answers) if "shares" in algorithm.uses else None
    folder = RunFolder(run.path)
    folder.drop_checkpoints()  # One that is left was trained on other labels.
    feed, encoder = feeds.feed(settings, taught, shares), feeds.encoder(settings)
    checkpoint = folder.checkpoint(base.name)
    fitted = train(algorithm, encoder, feed, guide, False, checkpoint, progress="training again")

    whole, head = feeds.feed(settings, inputs), copy.deepcopy(fitted.head).cpu()

    def seen(role: str, chosen: Tensor) -> tuple[Tensor, Tensor]:
        rows = whole.run(fitted.network, role, chosen)
        return rows, head(rows)

    outputs, embeddings = replace(fitted, feed=None, final=final_view(whole, seen)).outputs(whole)
    of_a_class = embeddings | {"target": embeddings["target"][run.of_a_class(answers)]}
    known = problem_of(of_a_class, whole.labels, len(inputs.classes))
    familiarity, outputs = with_familiarity(outputs, embeddings, known)
    info = storage.read_config(base.path).info | {"algorithm": algorithm.name}
    info["teaching_labels"] = len(answers)
    model = Classifier(fitted.encoder(encoder), fitted.head, inputs.classes, info, familiarity)
    notes: dict[str, Any] = fitted.notes | {"doubts": {}, "shares": None, "new_classes": []}
    notes |= {"seconds": round(time.perf_counter() - started, 1), "answers": answers}
    candidate = replace(
        run.taught_from(base, len(answers)), algorithm=algorithm.name, settings=settings.nested()
    )
    candidate.save(model.config, model.state_dict(), outputs, embeddings, notes)
    run.add_taught(candidate)
    folder.drop_checkpoints()


def _with_answers(run: SavedRun, inputs: Inputs, answers: Answers) -> Inputs:
    """With the labelled images as shots, and without those of no class."""
    target, earlier, classes = inputs.target, inputs.shots, inputs.classes
    assert target is not None
    ids = run.ids("target")
    position = {image: at for at, image in enumerate(ids)}
    told = {image: x for image, x in answers.items() if x in classes}
    images = [target.image(position[image]) for image in told]
    names = list(told.values())
    if earlier:
        images += map(earlier.image, range(len(earlier)))
        names += [classes[label] for label in earlier.required_labels()]
    shots = fingerprinted(Domain.of("labels", images, names).with_classes(classes))
    fitting = np.flatnonzero([answers.get(image) != run.no_class.none for image in ids])
    shots = replace(shots, value_range=target.value_range)
    return Inputs(inputs.source, target.select(fitting), shots)


def _plan(base: Candidate, inputs: Inputs) -> tuple[Algorithm, Settings]:
    """The same method and settings if it takes labelled target images, or else one that does."""
    given: Mapping[str, Any] = {
        f"{section}.{key}": value
        for section, part in base.settings.items()
        for key, value in part.items()
    }
    algorithm = Algorithm.named(base.algorithm if base.algorithm in METHODS else AUTO_TRAINED)
    if algorithm.name != base.algorithm or "shots" not in algorithm.uses:
        algorithm = Algorithm.named("fine-tune" if base.guide == base.name else AUTO_TRAINED)
        kept = ("input.", "computation.", "training.steps", "training.batch_size")
        given = {key: value for key, value in given.items() if key.startswith(kept)}
    request = Request([algorithm.name], [base.backbone], given, **fill(OF_A_RUN, given))
    planner = Planner(request, inputs, look_at(inputs))
    return algorithm, planner.settings(algorithm.name, algorithm, base.backbone)
