"""From a request to the list of candidates, each with all of its settings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from da_adapt.errors import UsageError
from da_adapt.fit import recipes
from da_adapt.fit.look import Look
from da_adapt.read.inputs import Inputs
from da_adapt.settings.parsing import convert, fill, keys_of, qualified
from da_adapt.settings.request import AUTO_SOLVED, SOLVED_BASELINE, Algorithm, Request, behind
from da_adapt.settings.sections import OF_TRAINING, Depth, Input, Settings, flattened
from da_backbones import CUSTOM, SMALL_NETWORKS, Architecture, backbone_named, default_preprocessing
from da_train import Regime

_MAX_BATCH_SIZE = 65_536
_DECAY_IN_THE_GRADIENT = ("adam", "sgd")
"""A method's own decay is meant for AdamW and Muon. With these, it would swamp the losses."""
_OPTIONS = {"shots": "--labeled-target", "shares": "--shares"}


@dataclass(frozen=True)
class Planned:
    name: str
    method: str
    """As the user named it."""
    algorithm: Algorithm
    settings: Settings
    baseline: str | None = None
    asked: bool = True


def check_roles(request: Request, inputs: Inputs, shares_given: bool) -> None:
    """Refuse data that a method lacks, and data that none would use."""
    roles = {role for role, _ in inputs} | ({"shares"} if shares_given else set())
    algorithms = [algorithm for method in request.methods for algorithm in behind(method)]
    for algorithm in algorithms:
        if "shots" in algorithm.needs - roles:
            raise UsageError(
                f"{algorithm.name} needs labelled target images: add --labeled-target DATA"
            )
        if "target" in algorithm.needs - roles:
            raise UsageError(f"{algorithm.name} needs unlabelled target images: add TARGET")
    if shares_given and inputs.target is None:
        raise UsageError("--shares describes the unlabelled target images: add TARGET")
    for role, option in _OPTIONS.items():
        if role in roles and not any(role in algorithm.uses for algorithm in algorithms):
            raise UsageError(
                f"{','.join(request.methods)} does not use {option}; leave it out, or choose auto"
            )


@dataclass(frozen=True)
class Planner:
    request: Request
    inputs: Inputs
    look: Look

    def candidates(self, backbones: list[str]) -> list[Planned]:
        """Every method on every backbone, and their baselines, in the order asked for."""
        planned: list[Planned] = []
        for number, backbone in enumerate(backbones, 1):
            short = _file_name(backbone_named(backbone).name) if len(backbones) > 1 else ""
            short += f"-{number}" * any(other.name.endswith(f"@{short}") for other in planned)
            planned += self._on(backbone, short and f"@{short}")
        self.request.refuse_unused([(one.method, one.algorithm) for one in planned if one.asked])
        return planned

    def why_trained(self, backbone: str) -> str | None:
        """Why `auto` cannot be a solver on this backbone, if it cannot."""
        if backbone == CUSTOM or not backbone_named(backbone).pretrained:
            return f"{'your module' if backbone == CUSTOM else backbone} has to be trained"
        solver, method = (keys_of(algorithm.sections) for algorithm in behind("auto"))
        given = [key for key in self.request.given_to("auto") if key in method - solver]
        return f"only training takes {', '.join(given).replace('training.', '')}" if given else None

    def settings(self, method: str, algorithm: Algorithm, backbone: str) -> Settings:
        given, computation = self.request.given_to(method), self.request.computation
        own = backbone == CUSTOM
        name = backbone if own else backbone_named(backbone).name
        settled = partial(Settings, backbone, self.inputs.value_range, computation=computation)
        pretrained = not self.look.small if own else backbone_named(backbone).pretrained
        size = self.look.side if own and not pretrained else None
        pixels = default_preprocessing(name, size, 3 if pretrained else self.look.channels)
        defaults: dict[str, Any] = {"image_size": pixels.size, "channels": pixels.channels}
        if not algorithm.trains:
            if not (pretrained or own):
                raise UsageError(f"{method} needs a pretrained backbone, which {backbone} is not")
            presets = {} if own else backbone_named(backbone).presets
            parts = fill(algorithm.sections, qualified({"input": Input}, defaults), presets, given)
            return _checked(settled(Architecture(name, None), **parts))

        depth = given.get("training.depth", given.get("depth"))
        depth = convert("depth", depth or ("adapter" if pretrained and not own else "all"), Depth)
        if backbone in SMALL_NETWORKS and depth != "all":
            raise UsageError(f"{backbone} is trained from scratch, so its depth must be `all`")
        regime: Regime = "fine-tuning" if pretrained else "scratch"
        regime = "frozen" if depth == "adapter" else regime
        adapts = "target" in algorithm.uses and self.inputs.target is not None
        defaults |= {"backbone": name, "depth": depth}
        defaults["centre_domains"] = regime == "frozen" and adapts
        defaults |= recipes.defaults(
            regime, name, len(self.inputs.target or self.inputs.required_source())
        )
        common = qualified(OF_TRAINING | {"input": Input}, defaults)
        presets = algorithm.kind.presets.get(regime, {})
        if given.get("optimization.optimizer", given.get("optimizer")) in _DECAY_IN_THE_GRADIENT:
            presets = {key: value for key, value in presets.items() if key != "weight_decay"}
        parts = fill(algorithm.sections, common, presets, given)
        if parts["training"].centre_domains and (regime != "frozen" or self.inputs.target is None):
            raise UsageError("centre_domains needs a frozen backbone (depth=adapter) and a TARGET")
        return _checked(settled(**parts))

    def _on(self, backbone: str, suffix: str) -> Iterator[Planned]:
        asked = []
        for method in self.request.methods:
            options = behind(method)
            algorithm = options[-1 if len(options) > 1 and self.why_trained(backbone) else 0]
            if self.inputs.source is None and algorithm.name != AUTO_SOLVED:
                why = f", as {self.why_trained(backbone)}," * (len(options) > 1)
                raise UsageError(f"{method}{why} needs source images: give SOURCE before TARGET")
            settings = self.settings(method, algorithm, backbone)
            asked.append(Planned(_file_name(method) + suffix, method, algorithm, settings))
        if not (self.request.judging.baseline and self.inputs.source):
            yield from asked
            return
        baselines = [self._baseline_of(one.algorithm) for one in asked]
        for one, baseline in zip(asked, baselines, strict=True):
            yield replace(one, baseline=baseline + suffix)
        for name in dict.fromkeys(baselines):
            if name in self.request.methods:
                continue
            algorithm = Algorithm.named(name)
            if baselines.count(name) > 1:
                settings = self.settings(name, algorithm, backbone)
            else:  # The same network as its one method, so that the method alone differs.
                settings = asked[baselines.index(name)].settings
            training = settings.training and replace(settings.training, centre_domains=False)
            settings = replace(settings, method=algorithm.kind.Config(), training=training)
            yield Planned(name + suffix, name, algorithm, settings, name + suffix, asked=False)

    def _baseline_of(self, algorithm: Algorithm) -> str:
        if not algorithm.trains:
            return SOLVED_BASELINE
        return "fine-tune" if self.inputs.shots and "shots" in algorithm.uses else "source-only"


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "-", name)


def _checked(settings: Settings) -> Settings:
    nested = settings.nested()
    common = flattened({name: part for name, part in nested.items() if name != "method"})
    for key in ("steps", "image_size", "embedding_size", "blocks", "lr"):
        if common.get(key, 1) in (0, None):
            raise UsageError(f"{key} must be more than zero")
    if settings.network.feature_dropout > 1:
        raise UsageError("feature_dropout must be from 0 to 1")
    if training := settings.training:
        if not 2 <= training.batch_size <= _MAX_BATCH_SIZE:
            raise UsageError(f"the batch size must be 2 to {_MAX_BATCH_SIZE:,}")
        if settings.frozen and training.augment != "none":
            raise UsageError(
                "a frozen backbone sees each image once, so it cannot be augmented; "
                "set depth=last or depth=all"
            )
    return settings
