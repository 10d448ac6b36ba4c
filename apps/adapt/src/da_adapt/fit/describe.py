"""The plan, in a few lines that a person can read."""

from collections.abc import Iterator

from da_adapt.fit.candidates import Fitter
from da_adapt.fit.choice import Choice
from da_adapt.fit.estimate import estimate_seconds, in_words
from da_adapt.fit.feeds import Feeds
from da_adapt.fit.plan import Planned, Planner
from da_adapt.run.folder import RECORD
from da_adapt.settings.request import AUTO, AUTO_SOLVED

_DEPTHS = {"adapter": "frozen", "last": "its last blocks trained", "all": "all of it trained"}


def plan_lines(
    planner: Planner, choice: Choice, fitter: Fitter, missing: list[str]
) -> Iterator[str]:
    planned, runtime = fitter.planned, fitter.feeds.runtime
    asked = [one for one in planned if one.asked]
    networks = (f"{one.settings.network.backbone} ({_depth(one)})" for one in asked)
    yield f"network:  {', '.join(dict.fromkeys(networks))}. {choice.reason}".rstrip()
    methods = (_method(one, planner, fitter.shares is not None) for one in asked)
    yield f"method:   {'; '.join(dict.fromkeys(methods))}"
    baselines = dict.fromkeys(one.method for one in planned if one.baseline == one.name)
    yield f"baseline: {'the given model' if fitter.given else ', '.join(baselines) or 'none'}"
    left = [one for one in planned if one.name in missing]
    yield (
        f"time:     about {in_words(estimate_seconds(left, fitter.feeds, fitter.inputs))} "
        f"on {runtime.processes} × {runtime.device.type} "
        f"in {' and '.join(dict.fromkeys(_arithmetic(one, fitter.feeds) for one in planned))}"
    )
    yield f"settings: all are in {fitter.folder.path / RECORD}; change any with --set"


def _arithmetic(one: Planned, feeds: Feeds) -> str:
    if one.settings.frozen:
        return feeds.extractor(one.settings).route.arithmetic
    return "bfloat16" if feeds.runtime.bfloat16 else "float32"


def _depth(one: Planned) -> str:
    return _DEPTHS[one.settings.training.depth if one.settings.training else "adapter"]


def _method(one: Planned, planner: Planner, shares_given: bool) -> str:
    text, training = one.algorithm.name, one.settings.training
    if training:
        text += f" for {training.steps:,} steps"
    if shares_given and "shares" not in one.algorithm.uses:
        text += ", without --shares"
    if planner.inputs.sources and one.algorithm.name != AUTO_SOLVED:
        text += ", on the sources pooled"
    if one.method == AUTO:
        why = planner.why_trained(one.settings.backbone)
        text = f"auto chose {text}" + f", as {why}" * bool(why)
    return text
