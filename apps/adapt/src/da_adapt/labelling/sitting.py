"""What `da label` and `da audit` have in common, as the page and the files see them."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from da_adapt.errors import UsageError
from da_adapt.judge.outcome import Outcome, judge
from da_adapt.report import REPORT, write_report
from da_adapt.run.folder import METRICS, write_json
from da_adapt.run.labels import Answers, Labels, NoClass
from da_adapt.run.pictures import Pictures
from da_adapt.run.saved import SavedRun, finished_metrics
from da_adapt.ship.models import write_models
from da_data import class_key, match_classes, some
from da_data.names import tidy

_LONGEST_NAME = 100
_MEANS_NONE = ("other", "others", "none")


class Sitting:
    """One use of either command. Its methods may be called from several threads."""

    command: ClassVar[str]
    default_page: ClassVar[str]
    takes_new_classes: ClassVar[bool] = False

    def __init__(self, path: Path, source_classes: Sequence[str], pictures: Pictures):
        self.path, self.source_classes, self.pictures = path, source_classes, pictures
        self.no_class = NoClass.beside(source_classes)
        self.labels = Labels.load(path)
        self.lock = threading.RLock()

    @property
    def answers(self) -> Answers:
        raise NotImplementedError

    @property
    def goal(self) -> int:
        """How many answers there are to be in all."""
        raise NotImplementedError

    @property
    def classes(self) -> list[str]:
        """The source's, then any that a labeller has named."""
        named = set(self.labels.teaching.values()) - {*self.source_classes, *self.no_class}
        return [*self.source_classes, *sorted(named)]

    @property
    def unfinished(self) -> bool:
        """Whether the run may not show all of its labels yet, as after a killed server."""
        raise NotImplementedError

    def remark(self, images: int) -> str | None:
        """Why the goal is not what `--images` asked for, if it is not."""
        raise NotImplementedError

    def aim(self, images: int | None, served: bool) -> None:
        """Set the goal from `--images`."""
        raise NotImplementedError

    def go_on(self, images: int) -> None:
        """Raise the goal by that many."""
        raise NotImplementedError

    def questions(self) -> list[str]:
        """The ids of the images to show, with those that have an answer."""
        raise NotImplementedError

    def objection(self, image: str) -> str | None:
        """Why a label for this image cannot be used, if it cannot."""
        raise NotImplementedError

    def progress(self) -> dict[str, Any]:
        """What the page shows besides the count."""
        return {}

    def finish(self) -> str:
        """Bring the run up to date with the labels, and say how it stands."""
        raise NotImplementedError

    def record(self, given: Mapping[str, str | None]) -> None:
        """Store answers, or take one back with `None`. They are on disk when this returns."""
        with self.lock:
            before = dict(self.answers)
            for image, answer in given.items():
                if answer is None:
                    self.answers.pop(image, None)
                else:
                    self.answers[image] = answer
            try:
                self.labels.save(self.path)
            except OSError:
                self.answers.clear()
                self.answers.update(before)
                raise

    def meaning(self, text: str, also: Sequence[str] = ()) -> str:
        """The answer that a typed label stands for. `also` are new classes not yet stored."""
        choices = list(dict.fromkeys([*self.classes, *also, *self.no_class]))
        if text in choices:
            return text
        if found := match_classes([text], choices):
            return choices[found[text]]
        if class_key(text) in _MEANS_NONE:
            return self.no_class.none
        # A spreadsheet saves the class 0.50 as 0.5 or 0,5.
        alike = [name for name in choices if _number(name) == _number(text)]
        if _number(text) is not None and len(alike) == 1:
            return alike[0]
        if not self.takes_new_classes:
            raise UsageError(
                f"the label {text!r} is none of the classes {some(self.classes)}; "
                f"for an image of another class, write {self.no_class.none!r}"
            )
        if not 0 < len(name := tidy(text)) <= _LONGEST_NAME or not name.isprintable():
            raise UsageError(f"a new class needs a name of 1 to {_LONGEST_NAME} letters")
        return name


def updated(path: Path) -> Outcome:
    """Judge the run again, and write what follows from that."""
    before = finished_metrics(path)
    outcome = judge(SavedRun.load(path), before["seconds"])
    write_models(outcome, before)
    write_json(path / METRICS, outcome.metrics)
    if (path / REPORT).exists():
        write_report(path)
    return outcome


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
