"""`da drift`: is a batch still like the images that a model was adapted to?"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import torch

from da_adapt.errors import UsageError
from da_adapt.fit.features import extractor_of
from da_adapt.fit.given import folder_of
from da_adapt.judge.outcome import Outcome
from da_adapt.read.pixels import readable_images
from da_adapt.run.candidate import GIVEN
from da_adapt.run.carried import run_holding
from da_adapt.run.commands import command
from da_adapt.run.folder import METRICS
from da_adapt.ship.predictions import in_models_range
from da_backbones import CUSTOM, Classifier, Precision
from da_data import Data, fingerprinted, load_domain, sample
from da_train import Runtime
from da_train.drift import FEWEST_IMAGES, drift_of

MOST_IMAGES = 1000
_NAMED = 3


def profiled(model: str) -> str:
    """A run that kept the given model has its target's statistics in `adapted/`."""
    run = run_holding(folder_of(model))
    if run and (run.path / METRICS).exists() and Outcome.load(run.path).shipped.name == GIVEN:
        return str(run.path / "adapted")
    return model


@torch.no_grad()
def drift(model: Classifier, data: Data, runtime: Runtime, precision: Precision) -> dict[str, Any]:
    """What `da drift --json` prints, but for the command. `model` is on the CPU."""
    familiarity = model.familiarity
    if familiarity is None or (profile := familiarity.profile) is None:
        raise UsageError(
            "this model keeps no statistics of its images. A model does if `da adapt` made it for "
            f"a TARGET of {FEWEST_IMAGES} images or more: da adapt TARGET --from MODEL --out DIR"
        )
    whole = load_domain(data, labelled=False, split="test")
    domain = readable_images(fingerprinted(in_models_range(model, sample(whole, MOST_IMAGES, 0))))
    features = extractor_of(model.encoder, runtime, precision).features(domain, "features")
    rows = model.encoder.embedding.cpu()(features)
    found = drift_of(familiarity, rows, model.head(rows).argmax(1))
    usual = (profile.counts / profile.counts.sum()).tolist()
    return {
        "drifted": found.drifted,
        "shift": found.shift,
        "moved": found.moved,
        "unfamiliar_share": found.unfamiliar_share,
        "usual_unfamiliar_share": float(profile.unfamiliar.sum() / profile.counts.sum()),
        "shares_changed": found.shares_changed,
        "shares": dict(zip(model.classes, found.shares.tolist(), strict=True)),
        "usual_shares": dict(zip(model.classes, usual, strict=True)),
        "images": len(domain),
        "skipped": [entry._asdict() for entry in domain.skipped],
    }


def drift_text(found: dict[str, Any]) -> Iterator[str]:
    images, known = f"These {found['images']:,} images", "those that the model was adapted to"
    if found["moved"]:
        yield f"Drifted. {images} look unlike {known}, so its accuracy on them is unknown."
    elif found["drifted"]:
        yield f"Drifted. {images} hold more unfamiliar ones than {known}."
    elif found["shares_changed"]:
        yield f"Only the class shares have changed. {images} look like {known}."
    else:
        yield f"No drift found. {images} look like {known}."
    if not found["drifted"] and found["images"] < FEWEST_IMAGES:
        yield "So few images can hide a change; 100 make a good batch."
    yield f"shift: {found['shift']:.2f} of an image's usual distance from its class"
    yield "unfamiliar: {unfamiliar_share:.0%}, against {usual_unfamiliar_share:.0%}".format(**found)
    if found["shares_changed"] and not found["moved"]:  # A new look makes the count unreliable.
        now, usual = found["shares"], found["usual_shares"]
        most = sorted(now, key=lambda name: -abs(now[name] - usual[name]))[:_NAMED]
        yield "shares: " + "; ".join(f"{x} {now[x]:.0%}, against {usual[x]:.0%}" for x in most)
    if found["command"]:
        yield f"To update the model:\n  {found['command']}"


def update_command(model: str, data: str, encoder: str | None = None) -> str:
    """With the source and options of the model's run, where it has one and they still serve."""
    folder, before, after = folder_of(model), list[str](), list[str]()
    if run := run_holding(folder):
        folder, source = run.path, run.record["arguments"].get("source")
        options = list(run.record["options"])
        if "--shares" in options:  # They were the old target's.
            del options[(at := options.index("--shares")) : at + 2]
        gone = source and Path(source).is_absolute() and not Path(source.partition("?")[0]).exists()
        if (
            source
            and not gone
            and list(run.classes) == run.record["classes"]
            and CUSTOM not in options
        ):
            before, after = [source], [*run.source_words(), *options]
    stem = folder or Path("runs", "adapted")
    out = next(path for n in count(2) if not (path := Path(f"{stem}-{n}")).exists())
    after += ["--encoder", encoder] if encoder else []
    return command("adapt", *before, data, "--from", model, *after, "--out", out)
