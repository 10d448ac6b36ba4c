"""Fitting the candidates that a run's folder still lacks, and saving each as it is done."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import Tensor

from da_adapt.fit.familiarity import problem_of, with_familiarity
from da_adapt.fit.feeds import Feeds
from da_adapt.fit.fitted import Fitted
from da_adapt.fit.given import GivenModel
from da_adapt.fit.plan import Planned
from da_adapt.fit.solving import solve
from da_adapt.fit.training import train
from da_adapt.read.inputs import Inputs
from da_adapt.run.candidate import GIVEN, Candidate, Outputs
from da_adapt.run.folder import RunFolder
from da_adapt.run.saved import SavedRun
from da_adapt.settings.sections import Housekeeping, flattened
from da_backbones import Classifier, Encoder, Familiarity
from da_train import tracking


@dataclass(frozen=True)
class Fitter:
    planned: Sequence[Planned]
    feeds: Feeds
    inputs: Inputs
    shares: tuple[float, ...] | None
    folder: RunFolder
    housekeeping: Housekeeping
    given: GivenModel | None = None
    _familiar: dict[object, Familiarity] = field(default_factory=dict)
    """Solvers on one backbone see the same embeddings, so one fit serves them all."""

    @property
    def in_order(self) -> list[Planned]:
        """Baselines first, as a method may consult its own."""
        return sorted(self.planned, key=lambda one: one.baseline != one.name)

    def listing(self) -> dict[str, dict[str, Any]]:
        """The candidates, as `run.json` holds them."""
        listed, keepers, solved = {}, dict[object, str](), dict[str, str]()
        if self.given:
            listed[GIVEN] = self.given.entry(self.planned[0].settings.computation.seed)
        for one in self.in_order:
            keeper = keepers.setdefault(self.feeds.encoder(one.settings).features, one.name)
            same = one.name if one.algorithm.trains else solved.setdefault(keeper, one.name)
            listed[one.name] = {
                "method": one.method,
                "algorithm": one.algorithm.name,
                "backbone": one.settings.network.backbone,
                "asked": one.asked,
                "trained": one.algorithm.trains,
                "baseline": one.baseline,
                "backbone_from": keeper if one.settings.frozen and keeper != one.name else None,
                "settings": one.settings.nested(),
                "encoder_from": same if same != one.name else None,
            }
            if self.given and one.asked:
                listed[one.name] |= {"baseline": GIVEN, "own_baseline": one.baseline}
        return listed

    def fit(self, missing: list[str]) -> None:
        if self.given and GIVEN in missing:
            candidate = self.feeds.runtime.on_main(lambda: self._saved(GIVEN))
            self.given.save(candidate, self.feeds, self.inputs)
        # A saved baseline comes back from its last checkpoint, which every process can get.
        consulted = {o.baseline for o in self.planned if o.name in missing and o.algorithm.trains}
        baselines: dict[str | None, Fitted] = {}
        for one in self.in_order:
            if one.name in missing or one.name in consulted:
                fitted = self._fit(one, baselines.get(one.baseline), save=one.name in missing)
                baselines |= {one.name: fitted} if one.name in consulted else {}

    def _fit(self, one: Planned, baseline: Fitted | None, save: bool) -> Fitted:
        uses, runtime = one.algorithm.uses, self.feeds.runtime
        inputs = self.inputs if "shots" in uses else replace(self.inputs, shots=None)
        feed = self.feeds.feed(one.settings, inputs, self.shares if "shares" in uses else None)
        encoder, started = self.feeds.encoder(one.settings), time.perf_counter()
        if one.algorithm.trains:
            logs, tracker = self.folder.path / "logs", self.housekeeping.log_with if save else None
            with tracking(runtime, tracker, logs, one.name) as track:
                fitted = train(
                    one.algorithm,
                    encoder,
                    feed,
                    baseline,
                    self.housekeeping.report and one.asked,
                    self.folder.checkpoint(one.name),
                    checkpoint_seconds=self.housekeeping.checkpoint_seconds,
                    track=track,
                    progress=one.name if self.feeds.progress else None,
                )
        else:
            opinions = self.given.opinions(self.feeds, inputs) if self.given else None
            fitted = solve(one.algorithm, self.feeds.extractor(one.settings), feed, opinions)
        if save:
            notes: dict[str, Any] = {"log": [], "doubts": {}, "shares": None} | fitted.notes
            notes["seconds"] = round(time.perf_counter() - started, 1)
            model = self._classifier(one, fitted.encoder(encoder), fitted, inputs)
            runtime.on_main(
                partial(self._save, one.name, model, *fitted.outputs(feed), feed.labels, notes)
            )
        return fitted

    def _save(
        self,
        name: str,
        model: Classifier,
        outputs: Outputs,
        embeddings: dict[str, Tensor],
        labels: dict[str, Tensor],
        notes: dict[str, Any],
    ) -> None:
        known = problem_of(embeddings, labels, len(model.classes))
        saved = self._saved(name)
        same = saved.encoder_from or name, frozenset(embeddings)
        familiarity, outputs = with_familiarity(
            outputs, embeddings, known, self._familiar.get(same)
        )
        model.familiarity = self._familiar[same] = familiarity
        saved.save(model.config, model.state_dict(), outputs, embeddings, notes)

    def _saved(self, name: str) -> Candidate:
        return SavedRun.load(self.folder.path).candidates[name]

    def _classifier(
        self, one: Planned, encoder: Encoder, fitted: Fitted, inputs: Inputs
    ) -> Classifier:
        """Its `info` travels with the model, so it holds no path."""
        settings = flattened(one.settings.nested())
        info = {
            "method": one.method,
            "algorithm": one.algorithm.name,
            "settings": {k: v if isinstance(v, _PLAIN) else str(v) for k, v in settings.items()},
            "data": {role: {"name": d.public_name, "images": len(d)} for role, d in inputs},
            "label_numbers": dict(inputs.source.numbers) if inputs.source else {},
        }
        return Classifier(encoder, fitted.head, inputs.classes, info)


_PLAIN = str | int | float | None
