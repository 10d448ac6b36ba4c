"""An audit: a stratified sample of the target, and what its labels say of the models."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from da_adapt.judge.metrics import Difference
from da_adapt.run.candidate import EMBEDDED, Candidate
from da_adapt.run.folder import read_json
from da_adapt.run.labels import Answers, Labels, NoClass
from da_adapt.run.saved import SavedRun
from da_train.audit import Estimate, plan_audit, stratified_mean
from da_train.risk import Checked, trust

PLAN = "audit/plan.json"
DEFAULT_IMAGES, MOST_IMAGES = 50, 1000


class Said(NamedTuple):
    """What the models say of one image."""

    stratum: int
    adapted: str
    baseline: str | None
    shipped: str | None = None
    trust: float = 0.0


@dataclass(frozen=True)
class Sample:
    images: Mapping[str, Said]
    """By id, in the order in which an audit asks."""
    sizes: list[int]
    """How many images each stratum stands for."""
    differing: list[int]
    """On how many of each stratum the two models differ."""
    population: int
    """The distinct images that it speaks for. On any outside the strata, the models agree."""
    no_class: NoClass

    @classmethod
    def of(cls, run: SavedRun, adapted: Candidate, shipped: Candidate, labels: Labels) -> Self:
        """By the run's stored plan if there is one. Images that teach are left out."""
        plan = read_json(run.path / PLAN) or draw_plan(run, adapted, shipped, labels)
        ids, taught = run.ids("target"), _taught(run, labels)
        after, before = _labels(run, adapted)
        count = min(len(after), len(plan["strata"]))
        strata = {i: s for i, s in enumerate(plan["strata"][:count]) if s is not None}
        strata = {i: s for i, s in strata.items() if ids[i] not in taught}
        sizes = Counter(strata.values())
        differing = Counter(s for i, s in strata.items() if before[i] not in (None, after[i]))
        given, trusted = _labels(run, shipped)[0], _trust(shipped).tolist()
        images = {
            ids[i]: Said(strata[i], after[i], before[i], given[i], trusted[i])
            for i in plan["order"]
            if i in strata
        }
        every = range(max(sizes, default=-1) + 1)
        counts = ([counter[stratum] for stratum in every] for counter in (sizes, differing))
        return cls(images, next(counts), next(counts), len(strata), run.no_class)

    def reached(self, answers: Answers) -> Answers:
        """Stopping early leaves a fair sample, but an image that was passed over may be hard."""
        order = list(self.images)
        last = max((at for at, image in enumerate(order) if image in answers), default=-1)
        return {image: answers.get(image, self.no_class.unsure) for image in order[: last + 1]}


def draw_plan(
    run: SavedRun, adapted: Candidate, shipped: Candidate, labels: Labels
) -> dict[str, Any]:
    """Each target image's stratum, or `None`, and the positions of the images to ask about."""
    (after, before), ids, taught = _labels(run, adapted), run.ids("target"), _taught(run, labels)
    first = {image: at for at, image in reversed(list(enumerate(ids[: len(after)])))}
    positions = sorted(at for image, at in first.items() if image not in taught)
    strata: list[int | None] = [None] * len(after)
    if not positions:
        return {"strata": strata, "order": []}
    differs = torch.tensor([before[at] not in (None, after[at]) for at in positions])
    askable = sum(at < MOST_IMAGES for at in positions)
    plan = plan_audit(_trust(shipped)[positions], differs, run.seed, askable)
    for at, stratum in zip(positions, plan.strata.tolist(), strict=True):
        strata[at] = stratum
    order = (positions[index] for index in plan.order.tolist())
    return {"strata": strata, "order": [at for at in order if ids[at] in run.pictures.copies]}


def audit_result(sample: Sample, labels: Labels) -> dict[str, Any] | None:
    """The content of `audit` in metrics.json, if any label says something."""
    answers = sample.reached(labels.judging)
    unsure = torch.tensor([answer == sample.no_class.unsure for answer in answers.values()])
    if unsure.all():
        return None
    said = [(sample.images[image], answer) for image, answer in answers.items()]
    strata = torch.tensor([one.stratum for one, _ in said])
    result: dict[str, Any] = {
        "labels": len(said) - int(unsure.sum()),
        "unsure": int(unsure.sum()),
        "no_class": sum(answer == sample.no_class.none for _, answer in said),
        "images": sample.population,
    }
    if said[0][0].shipped is not None:
        result |= _accuracy(sample, said, strata, unsure, labels)
    if said[0][0].baseline is not None:
        result["comparison"] = _comparison(sample, said, strata, unsure)
    return result


def checked_images(audit: dict[str, Any]) -> Checked:
    return Checked(*torch.tensor(audit["checked"], dtype=torch.float64).T)


def _accuracy(
    sample: Sample, said: list[tuple[Said, str]], strata: Tensor, unsure: Tensor, labels: Labels
) -> dict[str, Any]:
    right = torch.tensor([int(one.shipped == answer) for one, answer in said])
    sizes = torch.tensor(sample.sizes)
    accuracy = _allowing_for(unsure, right, strata, sizes, (0, 1))
    low, high = accuracy.new_interval
    # The images that taught were chosen as hard, and new images will include their like.
    foreseen = [
        labels.guesses.get(image) == answer
        for image, answer in labels.teaching.items()
        if answer != sample.no_class.unsure
    ]
    low = min(low, (low * sample.population + sum(foreseen)) / (sample.population + len(foreseen)))
    told = [(one, answer) for one, answer in said if answer not in sample.no_class]
    seen = Counter(answer for _, answer in told)
    missed = Counter(answer for one, answer in told if one.shipped != answer)
    weights = (sizes[strata] / strata.bincount()[strata]).tolist()
    return {
        "accuracy": accuracy.value,
        "interval": list(accuracy.interval),
        "new_interval": [low, high],
        "mistakes": {name: [count, seen[name]] for name, count in missed.most_common()},
        "checked": sorted(
            [one.trust, int(one.shipped != answer), round(weight, 3)]
            for (one, answer), weight in zip(said, weights, strict=True)
        ),
    }


def _comparison(
    sample: Sample, said: list[tuple[Said, str]], strata: Tensor, unsure: Tensor
) -> dict[str, Any]:
    lead = torch.tensor([(one.adapted == x) - (one.baseline == x) for one, x in said])
    differs = torch.tensor([one.adapted != one.baseline for one, _ in said])
    # A stratum on which the models agree throughout adds nothing, and needs no labels.
    sizes = torch.tensor(sample.sizes) * (torch.tensor(sample.differing) > 0)
    used, most = sizes[strata] > 0, sum(sample.differing) / sample.population
    found = Estimate(0.0, (-most, most), (-1.0, 1.0) if most else (0.0, 0.0))
    if (used & ~unsure).any():
        zeros = sample.population - int(sizes.sum())
        found = _allowing_for(unsure[used], lead[used], strata[used], sizes, (-1, 0, 1), zeros)
    value, low, high = (min(most, max(-most, x)) for x in (found.value, *found.interval))
    return {
        "answer": Difference(value, low, high).answer,
        "difference": value,
        "interval": [low, high],
        "new_interval": list(found.new_interval),
        "disagreements": sum(sample.differing),
        "wins": int((lead > 0).sum()),
        "losses": int((lead < 0).sum()),
        "both_wrong": int((differs & (lead == 0) & ~unsure).sum()),
    }


def _allowing_for(unsure: Tensor, values: Tensor, strata: Tensor, *rest: Any) -> Estimate:
    """Images that nobody could tell may be like the others, or right for no model."""
    told = stratified_mean(values[~unsure], strata[~unsure], *rest)
    if not unsure.any():
        return told
    whole = stratified_mean(values, strata, *rest)
    pairs = zip(told[1:], whole[1:], strict=True)
    return Estimate(told.value, *((min(*a, *b), max(*a, *b)) for a, b in pairs))


def _taught(run: SavedRun, labels: Labels) -> Collection[str]:
    waiting = {image for image, x in labels.teaching.items() if x != run.no_class.unsure}
    return {*run.taught_images, *waiting, *run.ids("shots")}


def _labels(run: SavedRun, candidate: Candidate) -> tuple[list[str], list[str | None]]:
    """The class of each target image by a candidate, and by its baseline if it has another."""

    def named(one: Candidate) -> list[str]:
        classes = run.classes_of(one)
        labels = one.outputs.predictions["target"].labels[:EMBEDDED]
        return [classes[label] for label in labels.tolist()]

    after = named(candidate)
    if candidate.baseline in (None, candidate.name):
        return after, [None] * len(after)
    return after, [*named(run.candidates[candidate.baseline])]


def _trust(candidate: Candidate) -> Tensor:
    outputs = candidate.outputs
    return trust(
        outputs.predictions["target"].confidence[:EMBEDDED], outputs.unfamiliar.get("target")
    )
