"""The labels that a user has given to a run's target images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from da_adapt.errors import UsageError
from da_adapt.run.folder import read_json, write_json
from da_data import class_key

LABELS = "labels.json"

type Answers = dict[str, str]
"""By the image's id, in the order given: a class, or one of the `NoClass` answers."""


class NoClass(NamedTuple):
    """The two other answers, in words that no class shares."""

    none: str
    unsure: str

    @classmethod
    def beside(cls, classes: Sequence[str]) -> Self:
        taken = set(map(class_key, classes))

        def distinct(text: str) -> str:
            return distinct(f"[{text}]") if text in taken else text

        return cls(distinct("none of these"), distinct("cannot tell"))


class Round(NamedTuple):
    """One refit."""

    labels: int
    """How many it had in all."""
    changed: float
    """The share of the unlabelled images to which it gave another class."""


@dataclass
class Labels:
    teaching: Answers = field(default_factory=dict)
    guesses: dict[str, str] = field(default_factory=dict)
    """What the model said of each teaching image before it was told."""
    rounds: list[Round] = field(default_factory=list)
    teaching_goal: int = 0
    judging: Answers = field(default_factory=dict)
    judging_goal: int = 0
    most_judged: int = 0
    """The largest audit so far. Its questions may be out, in a file."""

    @classmethod
    def load(cls, run: Path) -> Self:
        try:
            labels = cls(**read_json(run / LABELS))
            labels.rounds = [Round(*values) for values in labels.rounds]
        except TypeError as error:
            raise UsageError(f"{run / LABELS} is damaged: {error}") from error
        return labels

    def save(self, run: Path) -> None:
        write_json(run / LABELS, asdict(self))
