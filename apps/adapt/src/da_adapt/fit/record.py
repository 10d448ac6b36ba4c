"""The content of `run.json`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from da_adapt.fit.candidates import Fitter
from da_adapt.fit.choice import Choice
from da_adapt.run.commands import argument
from da_adapt.settings.request import AUTO, Request


def record_of(request: Request, choice: Choice, fitter: Fitter) -> dict[str, Any]:
    """A resumed run must find its `identity` unchanged."""
    inputs, planned, given = fitter.inputs, fitter.planned, fitter.given
    identity = {
        "method": ",".join(request.methods),
        "backbone": ",".join(request.backbones) or choice.backbone,
        **asdict(request.judging),
        "shares": fitter.shares,
        **inputs.identity(),
        "--from": given and given.identity,
        "candidates": fitter.listing(),
        "start": {o.name: {"initial weights": fitter.feeds.hash(o.settings)} for o in planned},
    }
    sources = [argument(domain) for domain in inputs.sources]
    return {
        "identity": identity,
        "asked": [one.name for one in planned if one.asked],
        "choice": asdict(choice),
        "classes": inputs.classes,
        "data": inputs.describe(),
        "test_copies": inputs.copies,
        "arguments": {role: argument(domain) for role, domain in inputs}
        | ({"source": sources[0] if all(sources) else None} if sources else {}),
        "further_sources": sources[1:] if all(sources) else [],
        "from": given and given.argument,
        "value_ranges": {role: domain.value_range for role, domain in inputs},
        "options": _options(request, fitter),
    }


def _options(request: Request, fitter: Fitter) -> list[str]:
    """The words that ask for the same run again, on any data."""
    words = ["--method", ",".join(request.methods)] * (request.methods != [AUTO])
    if names := [str(Path(x).absolute()) if Path(x).is_dir() else x for x in request.backbones]:
        words += ["--backbone", ",".join(names)]
    if fitter.shares:
        shares = zip(fitter.inputs.classes, fitter.shares, strict=True)
        words += ["--shares", ",".join(f"{name}={share:g}" for name, share in shares if share)]
    return words + [x for key, value in request.given.items() for x in ("--set", f"{key}={value}")]
