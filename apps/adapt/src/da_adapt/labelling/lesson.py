"""`da label`: ask about the images that teach most, and refit as the answers come."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor

from da_adapt.fit.again import inputs_again
from da_adapt.judge.advice import next_step, progress_text
from da_adapt.judge.audit import PLAN
from da_adapt.judge.outcome import Outcome
from da_adapt.judge.wording import accuracy_text
from da_adapt.labelling.refit import Learner, Refit, best_learner
from da_adapt.labelling.retrain import retrain
from da_adapt.labelling.sitting import Sitting, updated
from da_adapt.run.candidate import EMBEDDED, GIVEN
from da_adapt.run.labels import Answers, Round
from da_backbones import SMALL_NETWORKS, Device, find_device
from da_data import DataError
from da_train.solvers import to_ask

ROUND = 5
_SERVED_IMAGES, _WRITTEN_IMAGES = 50, 20
_CHOSEN_AMONG = 2000
_SPARE = 10
"""Further questions, so that the labeller never waits for a refit."""


class _Beliefs(NamedTuple):
    """A model's probabilities for the target's images, and the answers that it was fitted to."""

    probabilities: Tensor
    classes: tuple[str, ...]
    answers: Answers
    refit: Refit | None = None

    def labels(self) -> list[str]:
        return [self.classes[label] for label in self.probabilities.argmax(1).tolist()]


class Lesson(Sitting):
    command, default_page, takes_new_classes = "label", "label.html", True

    def __init__(self, outcome: Outcome, device: Device = "auto"):
        run = outcome.run
        shipped = outcome.adapted if outcome.shipped.name == GIVEN else outcome.shipped
        super().__init__(run.path, run.record["classes"], run.pictures)
        self._outcome, self._served, self._device = outcome, False, find_device(device)
        new_head = shipped.taught_from if not shipped.trained else None
        self._learner = Learner(run, run.candidates[new_head or shipped.name])
        top, shares = (part[:EMBEDDED] for part in shipped.outputs.predictions["target"])
        classes = run.classes_of(shipped)
        dense = torch.zeros(len(top), len(classes)).scatter_(1, top.long(), shares)
        self._shipped_answers: Answers = shipped.notes.get("answers", {})
        self._beliefs = _Beliefs(dense, classes, self._shipped_answers)
        self._queue: list[str] = []
        self._worker = ThreadPoolExecutor(1)
        self._refitting: Future[None] | None = None

        barred = {*run.ids("shots"), *self.labels.judging}
        if (run.path / PLAN).exists():
            barred.update(list(outcome.sample(self.labels).images)[: self.labels.most_judged])
        self._askable = [
            image
            for image in dict.fromkeys(run.ids("target")[:_CHOSEN_AMONG])
            if image not in barred
            and (image in self.pictures.copies or self.pictures.original(image))
        ]

    @property
    def answers(self) -> Answers:
        return self.labels.teaching

    @property
    def goal(self) -> int:
        return min(self.labels.teaching_goal, len({*self._askable, *self.answers}))

    @property
    def unfinished(self) -> bool:
        return self._telling() != self._shipped_answers

    def aim(self, images: int | None, served: bool) -> None:
        self._served, left = served, self.labels.teaching_goal - len(self.answers)
        usual = _WRITTEN_IMAGES if not served else left if left > 0 else _SERVED_IMAGES
        self.labels.teaching_goal = len(self.answers) + (images or usual)
        self.labels.save(self.path)

    def remark(self, images: int) -> str | None:
        left = self.goal - len(self.answers)
        return f"Only {left:,} images are left to ask about." if left < images else None

    def go_on(self, images: int) -> None:
        with self.lock:
            self.aim(images, served=True)

    def questions(self) -> list[str]:
        with self.lock:
            wanted = max(0, self.goal - len(self.answers))
            if wanted and not self._waiting():
                self._queue = self._chosen(self._beliefs, list(self.answers), wanted)
            return [*self.answers, *self._waiting()[:wanted]]

    def objection(self, image: str) -> str | None:
        if image in self._learner.positions:
            return None
        return f"they are not among the {len(self._learner.positions):,} target images of a refit"

    def record(self, given: Mapping[str, str | None]) -> None:
        with self.lock:
            probabilities, classes, fitted_to, _ = self._beliefs
            for image, answer in given.items():
                guess = classes[int(probabilities[self._learner.positions[image]].argmax())]
                self.labels.guesses.setdefault(image, guess)
                if answer is None:
                    self._queue = [image, *(other for other in self._queue if other != image)]
            super().record(given)
            news = len(self._telling().items() - fitted_to.items())
            due = news >= ROUND or len(self.answers) >= self.goal
            if self._served and due and not self._busy():
                self._refitting = self._worker.submit(self._next_round)

    def progress(self) -> dict[str, Any]:
        with self.lock:
            rounds, busy = self.labels.rounds, self._busy()
            note = progress_text(rounds)
            if self._refitting and not busy and (error := self._refitting.exception()):
                note = f"Your labels are saved, but the last refit failed: {error}"
            return {"note": note, "changes": [one.changed for one in rounds], "busy": busy}

    def finish(self) -> str:
        self._served = False
        self._worker.shutdown()
        answers, news = self._telling(), list[str]()
        if not (answers or self.unfinished):
            return "No image was given a class, so the model is as it was."
        if not answers:
            self._outcome.run.add_taught(None)
        elif self.unfinished:
            news += self._add_candidate(answers)
        return "\n".join([*news, *self._summary(self._outcome, updated(self.path))])

    def _add_candidate(self, answers: Answers) -> Iterator[str]:
        self._learn()
        run, learner = self._outcome.run, best_learner(self._learner, answers)
        base, named = learner.base, set(answers.values()) - {self.no_class.none}
        if learner is not self._learner:
            yield f"Your labels show {base.name} to be the better model to start from."
        # The training methods know only the source's classes.
        if base.backbone in SMALL_NETWORKS and named and named <= set(self.source_classes):
            try:
                inputs = inputs_again(run)
            except DataError as error:
                yield f"Only the last layer was refitted, which gains less, as {error}."
            else:
                return retrain(run, base, inputs, answers, self._device)
        learner.save(answers, self._beliefs.refit if learner is self._learner else None)

    def _telling(self) -> Answers:
        return {image: x for image, x in self.answers.items() if x != self.no_class.unsure}

    def _waiting(self) -> list[str]:
        return [image for image in self._queue if image not in self.answers]

    def _busy(self) -> bool:
        return self._refitting is not None and not self._refitting.done()

    def _next_round(self) -> None:
        self._learn()
        with self.lock:
            asked = [*self.answers, *self._waiting()[:1]]
        fresh = self._chosen(self._beliefs, asked, ROUND)
        with self.lock:  # The image on the screen stays.
            self._queue = list(dict.fromkeys([*self._waiting()[:1], *fresh]))

    @torch.no_grad()
    def _learn(self) -> None:
        with self.lock:
            answers, before = self._telling(), self._beliefs
        if answers == before.answers:
            return
        refit = self._learner.refit(answers)
        probabilities = refit.solution.head(self._learner.base.embeddings["target"]).softmax(1)
        after = _Beliefs(probabilities, refit.classes, answers, refit)
        old, new = before.labels(), after.labels()
        others = [at for image, at in self._learner.positions.items() if image not in answers]
        changed = sum(old[at] != new[at] for at in others) / max(1, len(others))
        with self.lock:
            self._beliefs = after
            earlier = [one for one in self.labels.rounds if one.labels < len(answers)]
            self.labels.rounds = [*earlier, Round(len(answers), changed)]
            self.labels.save(self.path)

    def _chosen(self, beliefs: _Beliefs, asked: list[str], wanted: int) -> list[str]:
        pool = list(dict.fromkeys([*asked, *self._askable]))
        positions = [self._learner.positions[image] for image in pool]
        solution, _ = beliefs.refit or self._learner.refit(beliefs.answers)
        rows = solution.embed(self._learner.base.embeddings["target"][positions], "target")
        count = ROUND + _SPARE if self._served else wanted
        seed, known = self._outcome.run.seed, range(len(asked))
        return [pool[i] for i in to_ask(rows, beliefs.probabilities[positions], known, count, seed)]

    def _summary(self, before: Outcome, after: Outcome) -> Iterator[str]:
        metrics, name = after.metrics, before.shipped.name
        teaching = metrics.get("teaching", {})
        if after.shipped.name == GIVEN:
            yield from metrics["doubts"].values()
            yield f"So model/ holds your model; the new one is in {self.path / 'adapted'}."
        else:
            yield f"The model has learnt from {teaching.get('labels', 0):,} labels."
        yield from (f"It may have failed: {x}." for x in metrics["warnings"].values())
        if progress := progress_text(self.labels.rounds):
            yield progress
        if "accuracy" in metrics and after.shipped.name != name:
            old = next(row["accuracy"] for row in metrics["candidates"] if row["name"] == name)
            now = metrics["accuracy"]
            yield f"Accuracy on {metrics['n']:,} test images: {old:.1%} before, {now:.1%} now."
        if left_out := teaching.get("test_images_left_out"):
            yield f"{left_out:,} test images are among those labelled, and no longer count."
        if lost := len(self._telling().keys() & self.labels.judging.keys()):
            yield f"{lost:,} of the audit's images taught the model, and no longer judge it."
        if "audit" in metrics:
            yield accuracy_text(metrics["audit"])
        yield f"model: {self.path / 'model'}"
        yield str(next_step(after))
