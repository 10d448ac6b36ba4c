"""Simulated audits on the field suite: the tables of docs/measurements.md.

python apps/reproduce/audit_field.py DATA_FOLDER
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import mean

import torch
from scipy.stats import binomtest
from torch import Tensor

from da_backbones import DEFAULT_BACKBONE
from da_train.audit import plan_audit, stratified_mean
from da_train.risk import Checked, least_trust, trust
from da_train.solvers import Probe, fit_familiarity
from field_cases import Case, cases
from field_data import FIELD, Shelf
from field_ours import ROUND, lesson, solver_for, told
from tables import markdown, update_docs

TEACHING, JUDGING, LIMITS = (0, 50), (50, 100), (0.05, 0.1)
AUDITS, COMPARISONS = 200, 50

type Figures = dict[tuple[int, int, str], list[float]]
"""By teaching labels, audit labels and measure: a percentage for each pair."""


@cache
def wilson_width(right: int, labels: int) -> float:
    low, high = binomtest(right, labels).proportion_ci(method="wilson")
    return float(high - low)


def audits(case: Case, teaching: int) -> Iterator[tuple[int, str, float]]:
    """The number of labels, a measure's name and its value, for each of many audits."""
    solution, asked = next(
        islice(lesson(case, solver_for(DEFAULT_BACKBONE)), teaching // ROUND, None)
    )
    familiarity = fit_familiarity(told(case, asked, case.target.labels))
    rest = case.target[~torch.isin(torch.arange(len(case.target)), torch.tensor(asked))]

    def said(features: Tensor) -> tuple[Tensor, Tensor]:
        confidence, labels = solution.head(features).softmax(1).max(1)
        return trust(confidence, familiarity(features)), labels

    (trusted, labels), (new_trusted, new_labels) = said(rest.features), said(case.test.features)
    before = Probe().solve(replace(case.problem, target=None)).head(rest.features).argmax(1)
    right, new_wrong = (labels == rest.labels).long(), new_labels != case.test.labels
    differs, lead = labels != before, right - (before == rest.labels).long()
    for seed in range(AUDITS):
        strata, order = plan_audit(trusted, differs, case.seed + seed)
        uniform = torch.randperm(len(rest), generator=torch.Generator().manual_seed(seed))
        for count in JUDGING:
            at, sizes = order[:count], strata.bincount()
            interval = stratified_mean(right[at], strata[at], sizes, (0, 1)).interval
            yield count, "covered", _holds(interval, right)
            yield count, "width", interval[1] - interval[0]
            yield count, "wilson", wilson_width(int(right[uniform[:count]].sum()), count)
            if seed < COMPARISONS and len(on := at[differs[at]]):
                theirs = strata[differs].bincount(minlength=len(sizes))
                found = stratified_mean(
                    lead[on], strata[on], theirs, (-1, 0, 1), int((~differs).sum())
                )
                yield count, "difference covered", _holds(found.interval, lead)
            weights = (sizes / strata[at].bincount(minlength=len(sizes)))[strata[at]]
            for limit in LIMITS:
                least = least_trust(Checked(trusted[at], 1 - right[at], weights), limit)
                passes = new_trusted >= (torch.inf if least is None else least)
                yield (
                    count,
                    f"held {limit}",
                    int(new_wrong[passes].sum()) <= limit * int(passes.sum()),
                )
                yield count, f"passed {limit}", float(passes.float().mean())


def _holds(interval: tuple[float, float], values: Tensor) -> bool:
    return interval[0] - 1e-9 <= float(values.double().mean()) <= interval[1] + 1e-9


@torch.no_grad()
def measured(shelf: Shelf) -> Figures:
    """On the first fold of each pair."""
    by_pair = defaultdict(list)
    for pair in FIELD:
        case, found = next(cases(shelf, pair)), defaultdict(list)
        for teaching in TEACHING:
            for count, name, value in audits(case, teaching):
                found[teaching, count, name].append(value)
        for key, values in found.items():
            by_pair[key].append(100 * mean(values))
    return by_pair


def tables(by_pair: Figures) -> dict[str, str]:
    def cell(*key: object, least: bool = False) -> str:
        values = by_pair[key]  # type: ignore[index]
        return f"{mean(values):.1f}" + f" ({min(values):.1f})" * least

    rows, first = [(t, n) for t in TEACHING for n in JUDGING], ["Teaching labels", "Audit labels"]
    measures = {"covered": True, "width": False, "wilson": False, "difference covered": True}
    titles = ["Covers the accuracy", "Width", "Wilson's width", "Covers the difference"]
    return {
        "intervals": markdown(
            [*first, *titles],
            ([*map(str, r), *(cell(*r, k, least=x) for k, x in measures.items())] for r in rows),
        ),
        "review": markdown(
            [*first, "Limit", "Error under the limit", "Images that pass"],
            (
                [
                    *map(str, r),
                    f"{e:.0%}",
                    cell(*r, f"held {e}", least=True),
                    cell(*r, f"passed {e}"),
                ]
                for r in rows
                for e in LIMITS
            ),
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds field/")
    made = tables(measured(Shelf(parser.parse_args().data, DEFAULT_BACKBONE)))
    print(*made.values(), sep="\n\n")
    update_docs(Path(__file__).parents[2] / "docs", "audit_field", made)
