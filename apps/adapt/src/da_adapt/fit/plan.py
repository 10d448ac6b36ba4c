"""Every choice of a run, made from what can be seen of the data and from the user's settings."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from da_adapt.errors import UsageError
from da_adapt.fit import recipes
from da_adapt.fit.look import colour_tells_classes, look_at
from da_adapt.read.inputs import Inputs
from da_adapt.settings.parsing import Settings, convert, fill, keys_of, refuse_unknown
from da_backbones import CUSTOM, SMALL_NETWORKS, Architecture, Precision, default_preprocessing
from da_train import Optimization, method_named

Depth = Literal["adapter", "last", "all"]

SMALL_UP_TO = 64
"""Images whose shorter side is at most this many pixels get a network trained from scratch."""
_MAX_BATCH_SIZE = 65_536
_SHARES = ("clusters", "decay", "feature_dropout", "pretrain", "supervised", "threshold", "warmup")


@dataclass(frozen=True)
class Options:
    steps: int
    batch_size: int
    augment: Literal["none", "light", "shape", "strong", "photo"]
    depth: Depth
    image_size: int
    channels: int
    blocks: int = 3
    seed: int = 0
    precision: Precision = "auto"
    freeze_batch_norm: bool = False
    dropout: bool = True
    centre_domains: bool = False
    """Over a frozen backbone: give each domain's features zero mean."""
    baseline: bool = True


@dataclass(frozen=True)
class Housekeeping:
    """Settings that leave the weights alone, and so may change when a run is resumed."""

    checkpoint_seconds: float = 60.0
    log_with: str | None = None
    report: bool = True


@dataclass(frozen=True)
class Plan:
    method: str
    baseline_method: str
    architecture: Architecture
    options: Options
    optimization: Optimization
    config: Any
    housekeeping: Housekeeping

    def settings(self) -> dict[str, Any]:
        """Everything that decides the weights, under the names that `--set` takes."""
        parts = (self.architecture, self.options, self.optimization, self.config)
        return {"method": self.method} | {k: v for part in parts for k, v in asdict(part).items()}


def check_request(method: str, settings: Settings) -> None:
    """Refuse an unknown method or setting before any data is read."""
    kinds = (Architecture, Options, Optimization, Housekeeping, method_named(method).Config)
    refuse_unknown(settings, keys_of(kinds), method)


def make_plan(method: str, inputs: Inputs, settings: Settings) -> Plan:
    kind = method_named(method)
    if "shots" in kind.views and inputs.shots is None:
        raise UsageError(f"{method} needs labelled target images: add --labeled-target DATA")
    if "target" in kind.views and inputs.target is None:
        raise UsageError(f"{method} needs unlabelled target images: add TARGET")
    if inputs.shots is not None and "shots" not in (*kind.views, *kind.optional_views):
        raise UsageError(
            f"{method} does not use --labeled-target; leave it out, or choose auto or dsne"
        )

    look = look_at(inputs)
    small = look.side <= SMALL_UP_TO
    backbone = settings.get("backbone") or _default_backbone(method, small, inputs)
    pretrained = backbone not in SMALL_NETWORKS and (backbone != CUSTOM or not small)
    frozen_by_default = pretrained and backbone != CUSTOM
    depth = convert(
        "depth", settings.get("depth", "adapter" if frozen_by_default else "all"), Depth
    )
    if backbone in SMALL_NETWORKS and depth != "all":
        raise UsageError(f"{backbone} is trained from scratch, so its depth must be `all`")

    recipe = _recipe(backbone, pretrained, depth)
    native_size = look.side if backbone == CUSTOM and small else None
    preprocessing = default_preprocessing(backbone, native_size, 3 if pretrained else look.channels)
    seen: dict[str, Any] = {
        "backbone": backbone,
        "depth": depth,
        "image_size": preprocessing.size,
        "channels": preprocessing.channels,
        "centre_domains": depth == "adapter" and "target" in kind.views,
        "embedding_size": getattr(SMALL_NETWORKS.get(backbone), "embedding_size", 64),
    }
    if recipe == "conv6":
        seen["steps"] = recipes.steps_for(len(inputs.target or inputs.source))
        seen |= recipes.CONV6[backbone]
    merged = {
        **seen,
        **recipes.RECIPES[recipe],
        **recipes.METHOD_RECIPES[recipe].get(method, {}),
        **settings,
    }
    plan = Plan(
        method,
        "source-only" if inputs.shots is None else "fine-tune",
        fill(Architecture, merged),
        fill(Options, merged),
        fill(Optimization, merged),
        fill(kind.Config, merged),
        fill(Housekeeping, merged),
    )
    _check(plan)
    if plan.options.centre_domains and (depth != "adapter" or inputs.target is None):
        raise UsageError("centre_domains needs a frozen backbone (depth=adapter) and a TARGET")
    return plan


def as_recorded(plan: Plan, given: Settings, recorded: Settings) -> Plan:
    """The plan of a run that is being resumed, which an earlier release may have begun.

    It keeps the defaults that it began with. A setting that is newer than the run takes its
    field's default, so that should be the behaviour from before the setting existed.
    """
    asked = {key: value for key, value in plan.settings().items() if key in (*given, "method")}
    if any(recorded.get(key) != value for key, value in asked.items()):
        return plan
    parts = ("architecture", "options", "optimization", "config")
    return replace(plan, **{part: fill(type(getattr(plan, part)), recorded) for part in parts})


def _default_backbone(method: str, small: bool, inputs: Inputs) -> str:
    if not small:
        return recipes.PHOTO_DEFAULT
    if method != "auto" and "shots" not in method_named(method).views:
        return recipes.PAPER_DEFAULT
    return recipes.COLOUR_DEFAULT if colour_tells_classes(inputs.source) else recipes.SMALL_DEFAULT


def _recipe(backbone: str, pretrained: bool, depth: Depth) -> str:
    if depth == "adapter":
        return "adapter"
    if pretrained:
        return "fine-tuning"
    return "conv6" if backbone in recipes.CONV6 else "paper-network"


def _check(plan: Plan) -> None:
    options = plan.options
    if not 2 <= options.batch_size <= _MAX_BATCH_SIZE:
        raise UsageError(f"the batch size must be 2 to {_MAX_BATCH_SIZE:,}")
    for key in ("steps", "image_size", "embedding_size", "blocks", "lr"):
        if plan.settings()[key] == 0:
            raise UsageError(f"{key} must be more than zero")
    for key in _SHARES:
        if plan.settings().get(key, 0) > 1:
            raise UsageError(f"{key} must be from 0 to 1")
    if options.depth == "adapter" and options.augment != "none":
        raise UsageError(
            "a frozen backbone sees each image once, so it cannot be augmented; "
            "set depth=last or depth=all"
        )
