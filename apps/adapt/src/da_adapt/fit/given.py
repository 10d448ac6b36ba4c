"""The model of `--from`: a run's baseline, and a witness to the target's classes."""

import copy
import os
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from da_adapt.errors import UsageError
from da_adapt.fit.features import extractor_of
from da_adapt.fit.feeds import Feeds
from da_adapt.read.inputs import Inputs
from da_adapt.run.candidate import EMBEDDED, GIVEN, Candidate, Outputs
from da_adapt.run.carried import labelled_images, run_holding
from da_backbones import CUSTOM, Classifier, Precision, weights_hash
from da_data import Domain, fingerprinted, match_classes, shared_images, some
from da_train.selection import Predictions
from da_train.solvers.witnesses import Witnesses

type AnyModel = str | os.PathLike[str] | nn.Module
"""A folder, a Hub id, a `Classifier`, or a timm model with `label_names`."""


def opened(model: AnyModel, encoder: nn.Module | None = None) -> Classifier:
    """A copy that may be changed."""
    if isinstance(model, Classifier):
        return copy.deepcopy(model).cpu().eval()
    if isinstance(model, nn.Module):
        return Classifier.from_module(model)
    return Classifier.from_pretrained(model, encoder=copy.deepcopy(encoder))


def folder_of(model: AnyModel | None) -> Path | None:
    local = isinstance(model, str | os.PathLike) and (path := Path(model).expanduser()).is_dir()
    return path.absolute() if local else None


def refuse_inside(model: AnyModel | None, out: Path) -> None:
    if (folder := folder_of(model)) and out.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{model} is never written to; choose an --out outside it")


def class_difference(model: Classifier, classes: tuple[str, ...], data: str) -> str | None:
    """In words, unless the two have the same classes, in whatever order."""
    found = match_classes(classes, model.classes)
    kept = set(found.values())
    extra = [name for at, name in enumerate(model.classes) if at not in kept]
    lacking = [name for name in classes if name not in found]
    parts = [f"only the model has {some(extra)}"] * bool(extra)
    parts += [f"only {data} has {some(lacking)}"] * bool(lacking)
    return f"the classes differ: {'; '.join(parts)}" if parts else None


@dataclass
class GivenModel:
    model: Classifier
    argument: str | None
    """What names it from any folder, unless it was only in memory."""
    precision: Precision
    _outputs: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, model: AnyModel, encoder: nn.Module | None, precision: Precision) -> Self:
        argument = None if isinstance(model, nn.Module) else str(folder_of(model) or model)
        return cls(opened(model, encoder), argument, precision)

    @cached_property
    def identity(self) -> str:
        return f"{len(self.model.classes):,} classes, hash {weights_hash(self.model)}"

    @property
    def own_module(self) -> nn.Module | None:
        """Its network, if its files could not build that again."""
        config = self.model.config
        custom = config.architecture.backbone == CUSTOM and not config.network
        return self.model.encoder.features.backbone if custom else None

    def entry(self, seed: int) -> dict[str, Any]:
        """As `run.json` lists a candidate."""
        return {
            "method": "the given model",
            "algorithm": GIVEN,
            "backbone": self.model.encoder.architecture.backbone,
            "asked": False,
            "trained": False,
            "baseline": GIVEN,
            "backbone_from": None,
            "settings": {"computation": {"seed": seed}},
        }

    @torch.no_grad()
    def opinions(self, feeds: Feeds, inputs: Inputs) -> Witnesses:
        """Its logits for the target, where they have to stand in for a source."""
        if inputs.source or inputs.target is None:
            return Witnesses()
        opinions = self._logits(self._embeddings(feeds, "target", inputs.target), inputs)
        if inputs.shots is None:
            return Witnesses(opinions=opinions)
        of_shots = self._logits(self._embeddings(feeds, "shots", inputs.shots), inputs)
        if (earlier := run_holding(folder_of(self.argument))) and (old := labelled_images(earlier)):
            of_shots[shared_images(inputs.shots, fingerprinted(old))] = torch.nan
        return Witnesses(opinions=opinions, shot_opinions=of_shots)

    @torch.no_grad()
    def save(self, candidate: Candidate, feeds: Feeds, inputs: Inputs) -> None:
        started, model = time.perf_counter(), self.model
        predictions, unfamiliar = {}, dict[str, Tensor]()
        for role, domain in inputs:
            if role != "source":
                rows = self._embeddings(feeds, role, domain)
                predictions[role] = Predictions.from_logits(self._logits(rows, inputs))
                unfamiliar |= {role: model.familiarity.cpu()(rows)} if model.familiarity else {}
        notes: dict[str, Any] = {"log": [], "doubts": {}, "shares": None}
        notes["seconds"] = round(time.perf_counter() - started, 1)
        # An earlier audit speaks for other images.
        config = replace(model.config, info={k: v for k, v in model.info.items() if k != "audit"})
        outputs = Outputs(predictions, {}, unfamiliar=unfamiliar)
        feeds.runtime.on_main(
            lambda: candidate.save(config, model.state_dict(), outputs, {}, notes)
        )

    def _logits(self, embeddings: Tensor, inputs: Inputs) -> Tensor:
        """In the order of the run's classes."""
        columns = [*match_classes(inputs.classes, self.model.classes).values()]
        logits: Tensor = self.model.head.cpu()(embeddings)[:, columns]
        return logits

    def _embeddings(self, feeds: Feeds, role: str, domain: Domain) -> Tensor:
        if role not in self._outputs:
            count = min(len(domain), EMBEDDED) if role == "target" else len(domain)
            extractor = extractor_of(self.model.encoder, feeds.runtime, self.precision)
            label = f"the given model, {role}" if feeds.progress else None
            features = extractor.features(domain.select(range(count)), label)
            self._outputs[role] = self.model.encoder.embedding.eval().cpu()(features)
        return self._outputs[role]
