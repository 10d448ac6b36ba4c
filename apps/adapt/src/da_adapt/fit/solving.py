"""Running a solver on a feed's frozen features."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.fit.features import FeatureExtractor
from da_adapt.fit.feed import Feed
from da_adapt.fit.fitted import Fitted, final_view
from da_adapt.fit.heap import large_blocks_returned
from da_adapt.settings.request import Algorithm
from da_train.solvers import Align, Problem
from da_train.solvers.witnesses import Witnesses, solve_with


def solve(
    algorithm: Algorithm, extractor: FeatureExtractor, feed: Feed, of_model: Witnesses | None = None
) -> Fitted:
    """On the main process alone. Every process gets the result.

    `of_model` holds the given model's opinions, if the run has one.
    """
    classes, roles = feed.inputs.classes, algorithm.uses & feed.pools.keys()

    @large_blocks_returned()
    def solved() -> Fitted:
        features = {role: feed.features(role) for role in roles}
        problem = Problem(
            features["source"] if "source" in features else features["target"][:0],
            feed.labels.get("source", torch.zeros(0, dtype=torch.long)),
            len(classes),
            target=features.get("target"),
            shots=features.get("shots"),
            shot_labels=feed.labels.get("shots"),
            blocks=extractor.encoder.blocks,
            names=extractor.name_features(classes),
            shares=None if feed.shares is None else torch.tensor(feed.shares),
            seed=feed.settings.computation.seed,
        )
        sources = feed.inputs.sources
        numbers = torch.from_numpy(feed.inputs.source_numbers()) if sources else None
        solver = algorithm.kind(feed.settings.method)
        witnesses = replace(of_model or Witnesses(), domains=numbers)
        if isinstance(solver, Align):
            solution, weights = solve_with(solver, problem, witnesses)
        else:
            solution, weights = solver.solve(problem), []

        def seen(role: str, chosen: Tensor) -> tuple[Tensor, Tensor]:
            rows = feed.features(role)[chosen]
            return solution.embed(rows, role), solution.head(rows)

        shares = dict(zip(classes, solution.shares.tolist(), strict=True))
        notes: dict[str, Any] = {"doubts": dict(solution.doubts), "shares": shares}
        if weights:
            notes["weights"] = [(x.name, w) for x, w in zip(sources, weights, strict=False)]
        told = {"blocks": torch.tensor(problem.blocks), "names": problem.names} | vars(witnesses)
        extras = {key: tensor for key, tensor in told.items() if tensor is not None}
        final = final_view(feed, seen)
        return Fitted(nn.Identity(), solution.head, final, notes=notes, extras=extras)

    return feed.runtime.on_main(solved)
