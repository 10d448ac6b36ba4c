"""What the user asked for, checked before any data is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from da_adapt.errors import UsageError
from da_adapt.settings.own_code import imported
from da_adapt.settings.parsing import Given, fill, keys_of, refuse_unknown
from da_adapt.settings.sections import (
    OF_A_RUN,
    OF_TRAINING,
    Computation,
    Housekeeping,
    Input,
    Judging,
    Sections,
)
from da_train import METHODS, Method
from da_train.selection import RULES
from da_train.solvers import SOLVERS, Solver

AUTO, AUTO_SOLVED, AUTO_TRAINED = "auto", "align", "teacher"
SOLVED_BASELINE = "probe"
type Names = str | Sequence[str]


@dataclass(frozen=True)
class Algorithm:
    """A method, which trains in steps, or a solver, which works on frozen features."""

    name: str
    kind: Any

    @classmethod
    def named(cls, name: str) -> Self:
        known = SOLVERS | METHODS
        if ":" not in name and name not in known:
            choices = ", ".join([AUTO, *known])
            raise UsageError(f"unknown method {name!r}; choose from {choices}, or module:Class")
        return cls(name, known.get(name) or _imported(name))

    @property
    def trains(self) -> bool:
        return issubclass(self.kind, Method)

    @property
    def sections(self) -> Sections:
        return {"input": Input, "method": self.kind.Config} | (OF_TRAINING if self.trains else {})

    @property
    def needs(self) -> set[str]:
        """The roles that it cannot do without."""
        return set(self.kind.views) if self.trains else {"source"}

    @property
    def uses(self) -> set[str]:
        if self.trains:
            shares = {"shares"} if self.kind.uses_shares else set()
            return {*self.kind.views, *self.kind.optional_views, *shares}
        adapts = self.name != SOLVED_BASELINE
        return {"source", "shots"} | ({"target", "shares"} if adapts else set())


@dataclass(frozen=True)
class Request:
    methods: list[str]
    backbones: list[str]
    """Empty if the run is to choose."""
    given: Given
    computation: Computation
    judging: Judging
    housekeeping: Housekeeping

    @classmethod
    def of(cls, methods: Names, given: Given) -> Self:
        given = dict(given)
        backbones = [given.pop(key, None) for key in ("backbone", "network.backbone")]
        backbone = backbones[0] or backbones[1]
        request = cls(
            _listed(methods, "--method"),
            _listed(backbone, "--backbone") if backbone else [],
            given,
            **fill(OF_A_RUN, given),
        )
        request.refuse_unused(
            [(method, algorithm) for method in request.methods for algorithm in behind(method)]
        )
        usable = [name for name, rule in RULES.items() if not rule.is_oracle()]
        if request.judging.select not in usable:
            raise UsageError(
                f"select must be one of {', '.join(usable)}; test labels never choose the model"
            )
        return request

    def given_to(self, method: str) -> Given:
        """The settings for one method. `NAME.KEY` reaches the config of that method alone."""
        named = ((*key.rpartition("."), value) for key, value in self.given.items())
        own = {f"method.{key}": value for name, _, key, value in named if name == method}
        return {**self.given, **own}

    def refuse_unused(self, planned: Sequence[tuple[str, Algorithm]]) -> None:
        """Every setting must reach one of these methods, each with the algorithm behind it."""
        known = keys_of(OF_A_RUN)
        for method, algorithm in planned:
            known |= keys_of(algorithm.sections) | keys_of({method: algorithm.kind.Config})
        refuse_unknown(self.given, known, " or ".join(dict.fromkeys(a.name for _, a in planned)))


def behind(method: str) -> list[Algorithm]:
    """The algorithms that a name on the command line may stand for."""
    return list(map(Algorithm.named, [AUTO_SOLVED, AUTO_TRAINED] if method == AUTO else [method]))


def _listed(names: Names, option: str) -> list[str]:
    if isinstance(names, str):
        names = [names] if Path(names).is_dir() else names.split(",")
    if not (found := list(dict.fromkeys(filter(None, map(str.strip, names))))):
        raise UsageError(f"{option} needs a name")
    return found


def _imported(name: str) -> type[Any]:
    kind = imported(name, "method")
    if not (
        isinstance(kind, type) and issubclass(kind, Method | Solver) and hasattr(kind, "Config")
    ):
        raise UsageError(f"{name} is not a subclass of Method or Solver with a Config")
    return kind
