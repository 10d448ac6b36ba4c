"""`da audit`: blind labels on a random sample, which measure the model and leave it as it is."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from da_adapt.errors import UsageError
from da_adapt.judge.advice import next_step
from da_adapt.judge.audit import DEFAULT_IMAGES, PLAN, Sample, audit_result, draw_plan
from da_adapt.judge.outcome import Outcome
from da_adapt.judge.wording import accuracy_text, comparison_text
from da_adapt.labelling.shots import offer_shots
from da_adapt.labelling.sitting import Sitting, updated
from da_adapt.run.commands import command
from da_adapt.run.folder import write_json
from da_adapt.run.labels import Answers, Labels
from da_adapt.run.pictures import Pictures


class Audit(Sitting):
    command, default_page = "audit", "audit/label.html"

    def __init__(self, path: Path, classes: Sequence[str], pictures: Pictures, sample: Sample):
        super().__init__(path, classes, pictures)
        self.sample, self._order = sample, list(sample.images)

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        run, labels = outcome.run, Labels.load(outcome.run.path)
        if not (run.path / PLAN).exists():  # Once, so that every label stays of use.
            write_json(run.path / PLAN, draw_plan(run, outcome.adapted, outcome.shipped, labels))
        return cls(run.path, run.record["classes"], run.pictures, outcome.sample(labels))

    @property
    def answers(self) -> Answers:
        return self.labels.judging

    @property
    def goal(self) -> int:
        reached = len(self.sample.reached(self.answers))
        return min(len(self._order), max(self.labels.judging_goal, reached))

    @property
    def unfinished(self) -> bool:
        return audit_result(self.sample, self.labels) is not None

    def aim(self, images: int | None, served: bool) -> None:
        labels = self.labels
        labels.judging_goal = images or labels.judging_goal or DEFAULT_IMAGES
        labels.most_judged = max(labels.most_judged, labels.judging_goal)
        labels.save(self.path)

    def remark(self, images: int) -> str | None:
        if self.goal < images:
            return f"The audit has {self.goal:,} images, which is all that it can ask about."
        return (
            f"The audit keeps the {self.goal:,} images that it has." if self.goal > images else None
        )

    def go_on(self, images: int) -> None:
        with self.lock:
            self.aim(self.goal + images, served=True)

    def questions(self) -> list[str]:
        return self._order[: self.goal]

    def objection(self, image: str) -> str | None:
        if image not in self.sample.images:
            return "they taught the model, or are not among the images that an audit can draw"
        if self._order.index(image) >= max(self.labels.most_judged, DEFAULT_IMAGES):
            return "the audit did not ask about them, and only its own random choice is fair"
        return None

    def finish(self) -> str:
        found = audit_result(self.sample, self.labels)
        if found is None and self.sample.reached(self.answers):
            self._store(None)
            raise UsageError("every label is `cannot tell`, so there is nothing to compare")
        metrics, step = self._store(found)
        if found is None:
            return "No image was labelled, so nothing was measured."
        paragraphs = ["\n".join(self._answer(metrics)), *step, *offer_shots(self, *self._recipe())]
        return "\n\n".join(paragraphs)

    def _store(self, found: dict[str, Any] | None) -> tuple[dict[str, Any], list[str]]:
        """Write the result into the run. Returns its metrics, and any advice."""
        outcome = updated(self.path)
        return outcome.metrics, [str(next_step(outcome))]

    def _recipe(self) -> tuple[dict[str, str | None], list[str], dict[str, str]]:
        """The run's data by role, its options, and the labelled images that it was given."""
        run = Outcome.load(self.path).run
        options = [*run.source_words(), *run.record["options"]]
        options += ["--from", given] if (given := run.record.get("from")) else []
        return run.record["arguments"], options, run.shot_answers

    def _answer(self, metrics: dict[str, Any]) -> Iterator[str]:
        audit, baseline = metrics["audit"], metrics["baseline_method"]
        if "accuracy" in audit:
            yield accuracy_text(audit)
        if audit["no_class"]:
            yield f"{audit['no_class']} images show none of the classes, and count as errors."
        if audit["unsure"]:
            yield f"{audit['unsure']} could not be told or were skipped, so less is known."
        if found := audit.get("comparison"):
            yield f"{found['answer'].capitalize()}: {comparison_text(audit, baseline)}"
            if found["disagreements"]:
                yield (
                    f"Of the labelled images on which they disagree, the adapted model is right on "
                    f"{found['wins']}, {baseline} on {found['losses']}, "
                    f"and neither on {found['both_wrong']}."
                )
            if found["answer"] != "cannot tell":
                adapted = "adapted" if metrics["handed_over_baseline"] else "model"
                yield f"Use {self.path / (adapted if found['answer'] == 'better' else 'baseline')}."
        if (reached := audit["labels"] + audit["unsure"]) < len(self._order):
            more = min(len(self._order), max(self.goal, 2 * reached))
            yield (
                "More labels narrow the intervals, and yours are kept: "
                + command("audit", self.path, "--images", more)
            )
