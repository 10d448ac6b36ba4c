"""The project's own solvers on a case, as `da adapt` and `da label` run them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from da_backbones import backbone_named
from da_train.risk import UNFAMILIAR_FROM
from da_train.solvers import Align, Probe, Problem, Solution, fit_familiarity, to_ask
from field_cases import Case

ROUND = 5
MISSING = "classes that the source lacks"
type Measures = dict[str, float]


def scored(probabilities: Tensor, case: Case) -> Measures:
    confidence, said = probabilities.max(1)
    right = said == case.test.labels
    return {"accuracy": float(right.float().mean()), "confidence": float(confidence.mean())}


def solver_for(backbone: str, **constants: Any) -> Align:
    presets = backbone_named(backbone).presets.items()
    own = {key.removeprefix("method."): x for key, x in presets if key.startswith("method.")}
    return Align(Align.Config(**own | constants))


def solved(case: Case, solver: Align | Probe, shares: bool = False, names: bool = True) -> Measures:
    problem = case.problem
    if shares:
        problem = replace(problem, shares=case.target.counts / len(case.target))
    solution = solver.solve(problem if names else replace(problem, names=None))
    return _scored(solution, case) | {"doubted": float(bool(solution.doubts))}


def lesson(case: Case, solver: Align, wrong: float = 0) -> Iterator[tuple[Solution, list[int]]]:
    """The model after each round of chosen labels, and the images asked about so far.

    A share of the answers, `wrong`, names one of the other classes.
    """
    target, random, classes = case.target, case.random, len(case.target.counts)
    slips = torch.rand(len(target), generator=random) < wrong
    offsets = torch.randint(1, classes, [len(target)], generator=random)
    answers = (target.labels + slips * offsets) % classes
    solution, asked = solver.solve(case.problem), list[int]()
    while True:
        yield solution, asked
        rows, logits = solution.embed(target.features, "target"), solution.head(target.features)
        asked = asked + to_ask(rows, logits.softmax(1), asked, ROUND, case.seed)
        solution = solver.solve(told(case, asked, answers))


def with_chosen_labels(case: Case, solver: Align, most: int, wrong: float = 0) -> Measures:
    measures: Measures = {}
    for solution, asked in islice(lesson(case, solver, wrong), most // ROUND + 1):
        measures |= _at(len(asked), _scored(solution, case))
    return measures


def with_random_labels(case: Case, solver: Align, counts: tuple[int, ...]) -> Measures:
    measures: Measures = {}
    for count in counts:
        asked = case.drawn(torch.arange(len(case.target)), count).tolist()
        measures |= _at(count, _scored(solver.solve(told(case, asked, case.target.labels)), case))
    return measures


def unfamiliarity(case: Case, _: Align) -> Measures:
    """How well the score tells strangers from the test images. None was in the target."""
    familiarity, measures = fit_familiarity(case.problem), dict[str, float]()
    known = familiarity(case.test.features)
    for name, rows in case.strangers().items():
        measures |= _told_apart(name, familiarity(rows), known)
    return measures


def missing_classes(case: Case, _: Align) -> Measures:
    problem, new = case.without_a_quarter()
    scores = fit_familiarity(problem)(case.test.features)
    return _told_apart(MISSING, scores[new], scores[~new])


def _told_apart(name: str, strange: Tensor, known: Tensor) -> Measures:
    truth = [1] * len(strange) + [0] * len(known)
    return {
        f"auroc of {name}": float(roc_auc_score(truth, torch.cat([strange, known]))),
        f"flagged of {name}": float((strange >= UNFAMILIAR_FROM).float().mean()),
        f"flagged beside {name}": float((known >= UNFAMILIAR_FROM).float().mean()),
    }


def told(case: Case, asked: list[int], answers: Tensor) -> Problem:
    if not asked:
        return case.problem
    return replace(case.problem, shots=case.target.features[asked], shot_labels=answers[asked])


def _scored(solution: Solution, case: Case) -> Measures:
    return scored(solution.head(case.test.features).softmax(1), case)


def _at(labels: int, measures: Measures) -> Measures:
    return {f"{name} at {labels}": value for name, value in measures.items()}
