"""Training one method on a feed."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.fit.feed import Feed, TrainingSample
from da_adapt.fit.feeds import seeded
from da_adapt.fit.fitted import Fitted, final_view, view_of, watched_positions
from da_adapt.run.candidate import MAPPED_IN_A_FRAME, View
from da_adapt.settings.request import Algorithm
from da_backbones import Encoder, Head
from da_train import Method, Task, Trainer
from da_train.batch_norm import on_batch_statistics

_STANDARDISING_IMAGES = 128
_PREPARING_FEATURES, _PREPARING_IMAGES = 4096, 1024
_PREPARING_A_CLASS = 40
"""So that the sample shows the shares of many classes too."""


def build_method(algorithm: Algorithm, feed: Feed, network: nn.Module, task: Task) -> Method[Any]:
    with seeded(feed.settings.computation.seed + 1):
        method: Method[Any] = algorithm.kind(network, task, feed.settings.method)
    return method


def train(
    algorithm: Algorithm,
    encoder: Encoder,
    feed: Feed,
    baseline: Fitted | None,
    watch: bool,
    checkpoint: Path | None,
    **engine: Any,
) -> Fitted:
    """`engine` holds the options of `Trainer` that leave the weights alone."""
    settings, training = feed.settings, feed.training
    assert settings.optimization is not None
    network = _trainable_copy(encoder, feed)
    if training.centre_domains:
        feed, centre = feed.moved_to_target()
        network.get_buffer("centre").copy_(centre)
    method = build_method(algorithm, feed, network, feed.task(encoder))
    most = _PREPARING_FEATURES if settings.frozen else _PREPARING_IMAGES
    most = max(most, _PREPARING_A_CLASS * method.task.num_classes)
    sample = TrainingSample(feed, feed.sample(most))
    method.prepare(sample)
    if baseline:
        method.learn_from(baseline.network, baseline.head, sample)
    trainer = Trainer(
        training.steps,
        settings.optimization,
        settings.computation.seed,
        feed.runtime,
        freeze_batch_norm=training.freeze_batch_norm,
        dropout=training.dropout,
        checkpoint=checkpoint,
        observe=_observer(feed) if watch else None,
        **engine,
    )
    history = trainer.fit(method, feed.batches())
    network, head = method.result(TrainingSample(feed, {}))
    final = final_view(feed, partial(_seen, feed, network, head))
    head = head.to(feed.runtime.device)
    return Fitted(network, head, final, history.snapshots, {"log": history.log}, feed)


def _trainable_copy(encoder: Encoder, feed: Feed) -> nn.Module:
    """The part of `encoder` that the feed's tensors go into, with any adapter standardised."""
    frozen = feed.settings.frozen
    trained = copy.deepcopy(encoder, {id(encoder.features): encoder.features} if frozen else {})
    if trained.architecture.adapter:
        chosen = feed.spread("source", _STANDARDISING_IMAGES)
        if frozen:
            rows = feed.features("source")
        else:  # As training will see them: a backbone's stored statistics may be far from these.
            fixed = feed.training.freeze_batch_norm
            features = trained.features if fixed else on_batch_statistics(trained.features)
            rows = feed.run(features, "source", chosen)
        trained.embedding.standardise_to(rows.to(feed.runtime.device))
    return trained.embedding if frozen else trained


def _seen(
    feed: Feed, network: nn.Module, head: Head, role: str, chosen: Tensor
) -> tuple[Tensor, Tensor]:
    embeddings = feed.run(network, role, chosen)
    return embeddings, copy.deepcopy(head).cpu()(embeddings)


def _observer(feed: Feed) -> Callable[[Method[Any]], View]:
    watched = {role: at for role, at in watched_positions(feed).items() if role != "shots"}

    @torch.no_grad()
    def observe(method: Method[Any]) -> View:
        network, head = method.result(TrainingSample(feed, watched))
        return view_of(watched, partial(_seen, feed, network, head), MAPPED_IN_A_FRAME)

    return observe
