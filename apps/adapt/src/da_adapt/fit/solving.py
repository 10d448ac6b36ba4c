"""Running a solver on a feed's frozen features."""

import torch
from torch import nn

from da_adapt.fit.features import FeatureExtractor
from da_adapt.fit.feed import Feed
from da_adapt.fit.fitted import Fitted, final_view
from da_adapt.settings.request import Algorithm
from da_train.solvers import Problem


def solve(algorithm: Algorithm, extractor: FeatureExtractor, feed: Feed) -> Fitted:
    """On the main process alone. Every process gets the result."""
    classes, roles = feed.inputs.source.classes, algorithm.uses & feed.pools.keys()

    def solved() -> Fitted:
        features = {role: feed.features(role) for role in roles}
        problem = Problem(
            features["source"],
            feed.labels["source"],
            len(classes),
            target=features.get("target"),
            shots=features.get("shots"),
            shot_labels=feed.labels.get("shots"),
            blocks=extractor.encoder.blocks,
            names=extractor.name_features(classes),
            shares=None if feed.shares is None else torch.tensor(feed.shares),
            seed=feed.settings.computation.seed,
        )
        solution = algorithm.kind(feed.settings.method).solve(problem)

        def seen(role: str, chosen: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            rows = feed.features(role)[chosen]
            return solution.embed(rows, role), solution.head(rows)

        shares = dict(zip(classes, solution.shares.tolist(), strict=True))
        notes = {"doubts": dict(solution.doubts), "shares": shares}
        extras = {"blocks": torch.tensor(problem.blocks)}
        extras |= {} if problem.names is None else {"names": problem.names}
        final = final_view(feed, seen)
        return Fitted(nn.Identity(), solution.head, final, notes=notes, extras=extras)

    return feed.runtime.on_main(solved)
