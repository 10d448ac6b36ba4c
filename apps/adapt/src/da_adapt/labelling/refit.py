"""Fitting a new head to a candidate's saved embeddings, now that some have labels."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from da_adapt.fit.familiarity import problem_of, with_familiarity
from da_adapt.fit.fitted import view_of
from da_adapt.judge.metrics import paired_difference
from da_adapt.run.candidate import EMBEDDED, GIVEN, MAPPED, Candidate, Outputs
from da_adapt.run.labels import Answers
from da_adapt.run.saved import SavedRun
from da_adapt.settings.request import AUTO_SOLVED
from da_backbones import storage
from da_train.selection import Predictions
from da_train.solvers import Align, Problem, Solution
from da_train.solvers.witnesses import Witnesses, solve_with

_FOLDS = 5


class Refit(NamedTuple):
    solution: Solution
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Learner:
    run: SavedRun
    base: Candidate
    """Its encoder stays as it is."""

    @cached_property
    def positions(self) -> Mapping[str, int]:
        """Of the target images that have an embedding, by id."""
        ids = self.run.ids("target")[: len(self.base.embeddings["target"])]
        return {image: at for at, image in reversed(list(enumerate(ids)))}

    def refit(self, answers: Answers) -> Refit:
        (problem, classes), rows = self._problem(answers), self.base.embeddings
        settings = self.base.settings["method"] if self.base.algorithm == AUTO_SOLVED else {}
        witnesses = Witnesses()
        if (domains := rows.get("domains")) is not None:
            witnesses = Witnesses(domains[rows["source_positions"]])
        elif (opinions := rows.get("opinions")) is not None:
            told = [self.positions[at] for at, x in answers.items() if x not in self.run.no_class]
            of_shots = torch.cat(
                [rows.get("shot_opinions", opinions[:0])[:EMBEDDED], opinions[told]]
            )
            witnesses = Witnesses(None, opinions[self.run.of_a_class(answers)], of_shots)
        return Refit(solve_with(Align(Align.Config(**settings)), problem, witnesses)[0], classes)

    def _problem(self, answers: Answers) -> tuple[Problem, tuple[str, ...]]:
        run, rows = self.run, self.base.embeddings
        told = {image: x for image, x in answers.items() if x not in run.no_class}
        known = run.record["classes"]
        classes = (*known, *sorted(set(told.values()) - set(known)))
        added, number = len(classes) - len(known), {name: i for i, name in enumerate(classes)}
        shots = rows["target"][[self.positions[image] for image in told]]
        labels = torch.tensor([number[name] for name in told.values()], dtype=torch.long)
        whole = {role: x for role in ("source", "shots") if (x := run.labels(role)) is not None}
        given, shares = problem_of(rows, whole, len(classes)), run.shares_given(answers)
        if given.shots is not None and given.shot_labels is not None:
            shots, labels = torch.cat([given.shots, shots]), torch.cat([given.shot_labels, labels])
        problem = replace(
            given,
            target=rows["target"][run.of_a_class(answers)],
            shots=shots if len(shots) else None,
            shot_labels=labels if len(shots) else None,
            names=None if given.names is None else pad(given.names, (0, 0, 0, added)),
            shares=None if shares is None else torch.tensor(shares),
            seed=run.seed,
        )
        return problem, classes

    def held_out_right(self, answers: Answers) -> Tensor:
        """For each image with a class, whether a refit without its label gets it right."""
        told = [image for image, x in answers.items() if x not in self.run.no_class]
        right = torch.zeros(len(told), dtype=torch.bool)
        for fold in range(min(_FOLDS, len(told))):
            held = told[fold::_FOLDS]
            solution, classes = self.refit({k: x for k, x in answers.items() if k not in held})
            rows = self.base.embeddings["target"][[self.positions[image] for image in held]]
            said = solution.head(rows).argmax(1).tolist()
            hits = [classes[label] == answers[x] for label, x in zip(said, held, strict=True)]
            right[fold::_FOLDS] = torch.tensor(hits)
        return right

    @torch.no_grad()
    def save(self, answers: Answers, refit: Refit | None = None) -> None:
        """Add the model that is fitted to `answers` to the run, as its latest candidate."""
        started, base, rows = time.perf_counter(), self.base, self.base.embeddings
        solution, classes = refit or self.refit(answers)
        predictions = {
            role: Predictions.of(solution.head, rows[role][: len(before.classes)])
            for role, before in base.outputs.predictions.items()
        }

        def seen(role: str, positions: Tensor) -> tuple[Tensor, Tensor]:
            if role == "source":
                positions = torch.searchsorted(rows["source_positions"], positions)
            return solution.embed(rows[role][positions], role), solution.head(rows[role][positions])

        watched = {role: base.outputs.final[f"{role}_positions"] for role in predictions}
        final = view_of(watched, seen, MAPPED) | {f"{r}_positions": at for r, at in watched.items()}
        known, _ = self._problem(answers)
        familiarity, outputs = with_familiarity(Outputs(predictions, final), rows, known)

        weights = {k: t for k, t in base.own_weights().items() if k.startswith("encoder.")}
        weights |= solution.head.state_dict(prefix="head.")
        weights |= familiarity.state_dict(prefix="familiarity.")
        config = storage.read_config(base.path)
        config = replace(
            config,
            classes=classes,
            head=solution.head.describe(),
            familiarity=familiarity.describe(),
            info=config.info | {"teaching_labels": len(answers)},
        )
        notes = {
            "log": [],
            "doubts": dict(solution.doubts),
            "shares": dict(zip(classes, solution.shares.tolist(), strict=True)),
            "seconds": round(time.perf_counter() - started, 1),
            "answers": answers,
            "new_classes": classes[len(self.run.record["classes"]) :],
        }
        candidate = replace(
            self.run.taught_from(base, len(answers)),
            trained=False,
            backbone_from=base.backbone_from or base.name,
            encoder_from=base.encoder_from or base.name,
        )
        candidate.save(config, weights, outputs, {}, notes)
        self.run.add_taught(candidate)


def best_learner(present: Learner, answers: Answers) -> Learner:
    """`present`, unless another candidate's encoder does clearly better on held-out labels.

    The labelled images were chosen as hard for `present`, so a small lead would mean nothing.
    """
    run = present.run
    own = present.base.encoder_from or present.base.name
    rivals = {
        one.encoder_from or one.name: Learner(run, one)
        for one in run.candidates.values()
        if not one.taught_from and one.name != GIVEN
    }
    rivals.pop(own, None)
    right = present.held_out_right(answers) if rivals else None
    best, lead = present, 0.0
    for rival in rivals.values():
        assert right is not None
        theirs = rival.held_out_right(answers)
        wins, losses = int((theirs & ~right).sum()), int((right & ~theirs).sum())
        if wins and (low := paired_difference(wins, losses, len(right)).low) > lead:
            best, lead = rival, low
    return best
