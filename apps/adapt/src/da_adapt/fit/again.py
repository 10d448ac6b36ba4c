"""Finding a finished run's images again, to train on them."""

from dataclasses import replace

from da_adapt.read.inputs import HELD_OUT, Inputs
from da_adapt.run.saved import SavedRun
from da_data import DataError, Domain, fingerprinted, joined, load_domain


def inputs_again(run: SavedRun) -> Inputs:
    domains = {role: domain_again(run, role) for role in run.record["arguments"]}
    return Inputs(**domains)  # type: ignore[arg-type]


def domain_again(run: SavedRun, role: str) -> Domain:
    """The very images of a role, from the run's own copies or from where it read them."""
    ids, labels, argument = run.ids(role), run.labels(role), run.record["arguments"][role]
    if kept := run.pictures.whole(ids):
        found = [Domain.of(role, kept)]
    elif argument:
        further = run.record.get("further_sources", ()) if role == "source" else ()
        split = "test" if role in HELD_OUT else "train"
        found = [load_domain(x, labelled=False, split=split) for x in (argument, *further)]
    else:
        raise DataError(f"the {role} images were only in memory")
    files = fingerprinted(joined(found))
    positions = {digest.hex(): at for at, digest in enumerate(files.digests)}
    if not positions.keys() >= set(ids):
        raise DataError(f"{files.name} no longer holds the run's images")
    value_range = run.record["value_ranges"][role]
    return replace(
        files.select([positions[image] for image in ids]),
        labels=None if labels is None else labels.numpy(),
        classes=() if labels is None else tuple(run.record["classes"]),
        value_range=value_range and tuple(value_range),
    )
