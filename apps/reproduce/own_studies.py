"""The measurements behind docs/measurements.md. Shares are in percent."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from statistics import mean
from typing import Any

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from da_adapt.fit.distilling import Answered, logits_of, teach, usual_steps
from da_adapt.fit.feeds import seeded
from da_adapt.ship.students import Student
from da_backbones import DEFAULT_BACKBONE, Familiarity
from da_data import load_domain
from da_train import Runtime
from da_train.drift import drift_of, fit_profile
from da_train.solvers import Problem, fit_familiarity, to_ask
from da_train.solvers.witnesses import UNPROVEN, Witnesses, solve_with
from field_cases import _SHARES, FOLDS, NATURAL, OTHER_SHARES, Case, cases
from field_data import FIELD, Frozen, Pair, Shelf
from field_ours import solver_for, told

type Shelves = Callable[[str], Shelf]
type Measures = dict[str, float]

USERS_BACKBONE, STUDENT = "resnet18.a1_in1k", "mobilenetv3_small_100.lamb_in1k"
SHOT_RATES = (0.001, 0.01, 0.1)
BATCH, BATCHES, LABELS = 100, 40, (0, 5, 10, 20, 50)
LESSON_IMAGES = 148


def _accuracy(scores: Tensor, labels: Tensor) -> float:
    return 100 * float((scores.argmax(1) == labels).float().mean())


def _mean(found: Iterable[Measures]) -> Measures:
    rows = list(found)
    return {name: mean(row[name] for row in rows) for name in rows[0]}


def users_head(source: Frozen) -> nn.Linear:
    """A logistic regression with scikit-learn's defaults."""
    fitted = LogisticRegression(max_iter=500).fit(source.features.double(), source.labels)
    weight, bias = torch.tensor(fitted.coef_).float(), torch.tensor(fitted.intercept_).float()
    if len(bias) == 1:
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    head = nn.Linear(*weight.T.shape).requires_grad_(False)
    head.load_state_dict({"weight": weight, "bias": bias})
    return head


@torch.enable_grad()
def shot(head: nn.Module, features: Tensor, rate: float, random: torch.Generator) -> nn.Module:
    """SHOT (Liang et al., 2020), on a linear layer in place of the convolutions under the head."""
    layer = nn.Linear(features.shape[1], features.shape[1])
    nn.init.eye_(layer.weight)
    nn.init.zeros_(layer.bias)
    optimizer = torch.optim.SGD(layer.parameters(), rate, 0.9, weight_decay=1e-3, nesterov=True)
    for epoch in range(epochs := 15):
        optimizer.param_groups[0]["lr"] = rate * (1 + 10 * epoch / epochs) ** -0.75
        with torch.no_grad():
            rows, beliefs = normalize(layer(features)), head(layer(features)).softmax(1)
            for _ in range(2):
                labels = (rows @ normalize(beliefs.T @ rows).T).argmax(1)
                beliefs = one_hot(labels, beliefs.shape[1]).float()
        for batch in torch.randperm(len(features), generator=random).split(64):
            said = (logits := head(layer(features[batch]))).softmax(1) + 1e-8
            entropy, variety = torch.special.entr(said).sum(1), torch.special.entr(said.mean(0))
            optimizer.zero_grad()
            (entropy.mean() - variety.sum() + 0.3 * cross_entropy(logits, labels[batch])).backward()
            optimizer.step()
    return nn.Sequential(layer, head)


def _shipped(case: Case, opinions: Tensor, on_test: Tensor, **changes: Any) -> Tensor:
    """The test images' logits from what `--from` ships, which may be the given model."""
    rows, labels = case.source.features[:0], case.source.labels[:0]
    problem = replace(replace(case.problem, source=rows, source_labels=labels), **changes)
    solution, _ = solve_with(solver_for(DEFAULT_BACKBONE), problem, Witnesses(opinions=opinions))
    return on_test if UNPROVEN in solution.doubts else solution.head(case.test.features)


@torch.no_grad()
def from_a_model(shelves: Shelves, pair: Pair) -> Measures:
    own = shelves(USERS_BACKBONE)
    head = users_head(own.source(pair))

    def fold(case: Case, theirs: Case) -> Measures:
        target, test = theirs.target.features, theirs.test.features
        shipped = partial(_shipped, case, head(target), head(test))
        found = {
            "model": head(test),
            **{f"shot {rate}": shot(head, target, rate, case.random)(test) for rate in SHOT_RATES},
            "from": shipped(),
            "no names": shipped(names=None),
            "shares": shipped(shares=case.target.counts / len(target)),
        }
        return {name: _accuracy(logits, case.test.labels) for name, logits in found.items()}

    return _mean(map(fold, cases(shelves(DEFAULT_BACKBONE), pair), cases(own, pair)))


@dataclass(frozen=True)
class Setting:
    """A kind of target, for a model of the source or for one that already suits the target."""

    suited: bool
    kind: str

    def __str__(self) -> str:
        return f"{'Suited' if self.suited else 'Shifted'}, {self.kind}"


_COMMONEST = "the commonest class alone"
SETTINGS = [Setting(x, kind) for x in (False, True) for kind in (NATURAL, *OTHER_SHARES)]
SETTINGS += [Setting(True, _COMMONEST)]


def _of_setting(shelves: Shelves, setting: Setting, pair: Pair) -> Iterator[tuple[Case, ...]]:
    """Each fold, on both backbones. Its `source` is what the model was fitted to."""

    def changed(case: Case) -> list[Case]:
        if setting.suited:
            case = replace(case, source=case.target[::2], target=case.target[1::2])
        if setting.kind == NATURAL:
            return [case]
        if setting.kind == _COMMONEST:
            top = int(case.target.counts.argmax())
            target, test = (part[part.labels == top] for part in (case.target, case.test))
            return [replace(case, target=target, test=test)]
        turned = replace(case, ranks=(case.ranks + len(case.ranks) // 2) % len(case.ranks))
        return [one.with_shares(_SHARES[setting.kind]) for one in (case, turned)]

    both = (
        [one for case in cases(shelves(name), pair) for one in changed(case)]
        for name in (DEFAULT_BACKBONE, USERS_BACKBONE)
    )
    return zip(*both, strict=True)


@torch.no_grad()
def harm(shelves: Shelves, setting: Setting) -> Measures:
    def fold(case: Case, theirs: Case) -> Measures:
        head, truth = users_head(theirs.source), case.test.labels
        given = head(theirs.test.features)
        said = _shipped(case, head(theirs.target.features), given)
        return {
            "model": _accuracy(given, truth),
            "from": _accuracy(said, truth),
            "kept": 100.0 * (said is given),
            "confidence": 100 * float(said.softmax(1).amax(1).mean()),
        }

    pairs = [_mean(starmap(fold, _of_setting(shelves, setting, pair))) for pair in FIELD]
    return _mean(pairs) | {"worst": min(row["from"] - row["model"] for row in pairs)}


@dataclass(frozen=True)
class Lesson:
    suited: bool
    pair: Pair

    def __str__(self) -> str:
        return f"{Setting(self.suited, NATURAL)}: {self.pair}"


def _lesson_folds(shelves: Shelves, lesson: Lesson) -> Iterator[tuple[Case, Tensor, Tensor]]:
    """Each fold, with the model's logits for its target and for its test images."""
    pair = lesson.pair

    def part(backbone: str, domain: str, first: int) -> Frozen:
        shelf = shelves(backbone)
        size, count = len(load_domain(str(shelf.root / pair.folder / domain))), 2 * LESSON_IMAGES
        only = tuple(n * size // count for n in range(first, count, 2))
        return shelf.domain(pair.folder, domain, only)

    head = users_head(part(USERS_BACKBONE, pair.target if lesson.suited else pair.source, 1))
    both = [part(name, pair.target, 0) for name in (DEFAULT_BACKBONE, USERS_BACKBONE)]
    for fold in range(FOLDS):
        held, classes = torch.arange(LESSON_IMAGES) % FOLDS == fold, len(both[0].counts)
        ranks = (torch.arange(classes) + fold * classes // FOLDS) % classes
        ours, theirs = (Case(x, x[~held], x[held], fold, ranks, dict) for x in both)
        yield ours, head(theirs.target.features), head(theirs.test.features)


@torch.no_grad()
def with_labels(shelves: Shelves, lesson: Lesson) -> Measures:
    """What `da label` ships after each round of its questions, and what it would without doubt."""

    def fold(case: Case, opinions: Tensor, on_test: Tensor) -> Measures:
        rows, truth, asked = case.target.features, case.test.labels, list[int]()
        found = {"model": _accuracy(on_test, truth)}
        for count, following in zip(LABELS, (*LABELS[1:], LABELS[-1]), strict=True):
            problem = told(case, asked, case.target.labels)
            problem = replace(problem, source=rows[:0], source_labels=truth[:0])
            witnesses = Witnesses(None, opinions, opinions[asked])
            solution, _ = solve_with(solver_for(DEFAULT_BACKBONE), problem, witnesses)
            new = found[f"new {count}"] = _accuracy(solution.head(case.test.features), truth)
            found[f"shipped {count}"] = found["model"] if UNPROVEN in solution.doubts else new
            seen, beliefs = solution.embed(rows, "target"), solution.head(rows).softmax(1)
            asked += to_ask(seen, beliefs, asked, following - count, case.seed)
        return found

    return _mean(starmap(fold, _lesson_folds(shelves, lesson)))


@dataclass(frozen=True)
class Trio:
    folder: str
    sources: tuple[str, ...]
    target: str

    def __str__(self) -> str:
        return f"{self.folder.rpartition('/')[2]}, {' + '.join(self.sources)} → {self.target}"


def _trios(folder: str, *names: str) -> list[Trio]:
    return [Trio(folder, tuple(x for x in names if x != target), target) for target in names]


TRIOS = _trios("field/blood_cells", "bccd", "jtsc", "cellavision")
TRIOS += _trios("office31", "amazon", "dslr", "webcam")


@torch.no_grad()
def two_sources(shelves: Shelves, trio: Trio) -> Measures:
    shelf, solver = shelves(DEFAULT_BACKBONE), solver_for(DEFAULT_BACKBONE)
    target = shelf.domain(trio.folder, trio.target)
    given = [(x.features, x.labels) for x in (shelf.domain(trio.folder, n) for n in trio.sources)]

    def fold(number: int) -> Measures:
        held, random = torch.arange(len(target)) % FOLDS == number, torch.Generator()
        shuffled = [
            (x, y[torch.randperm(len(y), generator=random.manual_seed(number))]) for x, y in given
        ]

        def score(*sources: tuple[Tensor, Tensor], apart: bool = True) -> float:
            rows, labels = map(torch.cat, zip(*sources, strict=True))
            problem = Problem(rows, labels, len(target.counts), target.features[~held])
            domains = torch.arange(len(rows)) >= len(sources[0][0])
            witnesses = Witnesses(domains.long() if apart and sources[1:] else None)
            solution, _ = solve_with(solver, replace(problem, names=target.names), witnesses)
            return _accuracy(solution.head(target.features[held]), target.labels[held])

        return {
            "first": score(given[0]),
            "second": score(given[1]),
            "pooled": score(*given, apart=False),
            "both": score(*given),
            "first and shuffled": score(given[0], shuffled[1]),
            "second and shuffled": score(shuffled[0], given[1]),
        }

    return _mean(map(fold, range(FOLDS)))


@torch.no_grad()
def drift(shelves: Shelves, pair: Pair) -> Measures:
    """Batches are drawn without replacement, from images that the model never saw."""

    def fold(case: Case) -> Measures:
        head, random = solver_for(DEFAULT_BACKBONE).solve(case.problem).head, case.random
        familiarity, rows = fit_familiarity(case.problem), case.target.features
        familiarity.profile = fit_profile(familiarity, rows, head(rows).argmax(1), len(case.ranks))
        half = case.test[case.ranks[case.test.labels] < len(case.ranks) / 2]
        found = {}
        for name, pool in {"target": case.test, "other": case.source, "half": half}.items():
            draws = (torch.randperm(len(pool), generator=random)[:BATCH] for _ in range(BATCHES))
            for key, share in _flagged(
                familiarity, head, (pool.features[x] for x in draws)
            ).items():
                found[f"{name} {key}"] = share
        return found

    return _mean(map(fold, cases(shelves(DEFAULT_BACKBONE), pair)))


def _flagged(familiarity: Familiarity, head: nn.Module, batches: Iterable[Tensor]) -> Measures:
    found = [drift_of(familiarity, rows, head(rows).argmax(1)) for rows in batches]
    return {
        "drifted": 100 * mean(x.drifted for x in found),
        "shares": 100 * mean(x.shares_changed and not x.drifted for x in found),
        "shift": mean(x.shift for x in found),
    }


def distilled(shelves: Shelves, pair: Pair) -> Measures:
    """The first fold alone. As in the command, a tenth of the target is kept back."""
    case, runtime = next(cases(shelves(DEFAULT_BACKBONE), pair)), Runtime("fp32", "cpu")
    head, started = solver_for(DEFAULT_BACKBONE).solve(case.problem).head, time.process_time()
    target = case.target[case.drawn(torch.arange(len(case.target)), len(case.target) * 9 // 10)]
    with seeded(case.seed):
        model = Student.of(STUDENT, target.domain.classes, None).model
    taught = Answered(target.domain, head(target.features).exp())
    teach(model, taught, usual_steps(model, len(target)), case.seed, runtime, None)
    said, teacher = logits_of(model, case.test.domain, runtime, "fp32"), head(case.test.features)
    return {
        "teacher": _accuracy(teacher, case.test.labels),
        "student": _accuracy(said, case.test.labels),
        "agreement": _accuracy(said, teacher.argmax(1)),
        "cpu seconds": time.process_time() - started,
    }


STUDIES: dict[str, tuple[Callable[[Shelves, Any], Measures], Sequence[object]]] = {
    "from": (from_a_model, FIELD),
    "harm": (harm, SETTINGS),
    "labels": (with_labels, [Lesson(x, p) for p in FIELD for x in (False, True)]),
    "sources": (two_sources, TRIOS),
    "drift": (drift, FIELD),
    "distil": (distilled, FIELD),
}
