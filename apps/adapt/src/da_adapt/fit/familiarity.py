"""Giving a model its sense of which images are unlike all that it knows."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from da_adapt.fit.heap import large_blocks_returned
from da_adapt.run.candidate import Outputs
from da_backbones import Familiarity
from da_train.drift import fit_profile
from da_train.solvers import Problem, fit_familiarity

_SCORED = ("target", "test", "other")


def problem_of(
    embeddings: Mapping[str, Tensor], labels: Mapping[str, Tensor], num_classes: int
) -> Problem:
    """From a candidate's saved embeddings, and the labels of each whole domain."""
    shots, source = embeddings.get("shots"), embeddings.get("source")
    return Problem(
        embeddings["target"][:0] if source is None else source,
        torch.zeros(0).long()
        if source is None
        else labels["source"][embeddings["source_positions"]],
        num_classes,
        embeddings.get("target"),
        shots,
        None if shots is None else labels["shots"][: len(shots)],
        tuple(embeddings["blocks"].tolist()) if "blocks" in embeddings else (),
        embeddings.get("names"),
    )


@torch.no_grad()
@large_blocks_returned()
def with_familiarity(
    outputs: Outputs,
    embeddings: Mapping[str, Tensor],
    known: Problem,
    fitted: Familiarity | None = None,
) -> tuple[Familiarity, Outputs]:
    """Fitted to the images of `known`, with its scores for `embeddings` in `outputs`.

    `fitted` is that of another model with the same embeddings and labels. Its profile is not used.
    """
    if (rows := embeddings.get("target")) is not None:
        said = outputs.predictions["target"].labels[: len(rows)]
        if not len(known.source):  # The model's own labels for the target stand in.
            known, fitted = replace(known, source=rows, source_labels=said), None
    familiarity = fit_familiarity(known) if fitted is None else copy.deepcopy(fitted)
    if rows is not None:
        familiarity.profile = fit_profile(familiarity, rows, said, known.num_classes)
    scores = {role: familiarity(embeddings[role]) for role in _SCORED if role in embeddings}
    return familiarity, replace(outputs, unfamiliar=scores)
