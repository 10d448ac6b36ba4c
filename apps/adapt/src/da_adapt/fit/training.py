"""Building the encoder, and training one method on a feed."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from da_adapt.fit.feed import Feed, TrainingSample
from da_adapt.fit.plan import Plan
from da_backbones import Classifier, Encoder, Head, default_preprocessing, last_blocks
from da_train import History, Method, Runtime, Task, Trainer, method_named

_WATCHED_IMAGES = 400
_WATCHED_STREAMED_IMAGES = 64
_STANDARDISING_IMAGES = 128
_PREPARING_FEATURES, _PREPARING_IMAGES = 4096, 1024


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    """What the feed's tensors go into: the encoder, or only its embedding layer."""
    head: Head
    history: History
    feed: Feed
    """The data as this model takes it."""

    def classifier(
        self, initial: Encoder, classes: tuple[str, ...], info: dict[str, Any]
    ) -> Classifier:
        if isinstance(self.network, Encoder):
            return Classifier(self.network, self.head, classes, info)
        # The frozen backbone is shared between the models of a run, not copied.
        encoder = copy.deepcopy(initial, {id(initial.features): initial.features})
        encoder.embedding.load_state_dict(self.network.state_dict())
        return Classifier(encoder, self.head, classes, info)


def initial_encoder(plan: Plan, module: nn.Module | None, runtime: Runtime) -> Encoder:
    """The starting point of both the baseline and the method. A user's module is left untouched."""
    architecture, options = plan.architecture, plan.options
    preprocessing = default_preprocessing(
        architecture.backbone, options.image_size, options.channels
    )
    with torch.random.fork_rng(devices=[]), runtime.accelerator.local_main_process_first():
        torch.default_generator.manual_seed(options.seed)
        encoder = Encoder(architecture, preprocessing, copy.deepcopy(module), pretrained=True)
    if options.depth != "all":
        encoder.features.requires_grad_(False)
    if options.depth == "last":
        for parameter in last_blocks(encoder.features.backbone, options.blocks):
            parameter.requires_grad_(True)
    runtime.place(encoder)
    return encoder


def standardise_adapter(encoder: Encoder, feed: Feed) -> None:
    if not encoder.architecture.adapter:
        return
    if feed.frozen:
        features = feed.run(nn.Identity(), "source")
    else:
        features = feed.run(
            encoder.features, "source", feed.spread("source", _STANDARDISING_IMAGES)
        )
    encoder.embedding.standardise_to(features.to(feed.runtime.device))


def build_method(name: str, plan: Plan, network: nn.Module, task: Task) -> Method[Any]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(plan.options.seed + 1)
        return method_named(name)(network, task, plan.config if name == plan.method else None)


def train(
    name: str,
    encoder: Encoder,
    feed: Feed,
    checkpoint: Path,
    watch: bool,
    track: Callable[[dict[str, float], int], None] | None,
    progress: bool,
    baseline: Trained | None = None,
) -> Trained:
    plan, options = feed.plan, feed.plan.options
    network = feed.trainable_copy(encoder)
    if options.centre_domains and name != plan.baseline_method:
        feed, centre = feed.moved_to_target()
        network.get_buffer("centre").copy_(centre)
    method = build_method(name, plan, network, feed.task(encoder))
    most = _PREPARING_FEATURES if feed.frozen else _PREPARING_IMAGES
    sample = TrainingSample(feed, feed.sample(most))
    method.prepare(sample)
    if baseline:
        method.learn_from(baseline.network, baseline.head, sample)
    trainer = Trainer(
        options.steps,
        plan.optimization,
        options.seed,
        feed.runtime,
        freeze_batch_norm=options.freeze_batch_norm,
        dropout=options.dropout,
        checkpoint=checkpoint,
        checkpoint_seconds=plan.housekeeping.checkpoint_seconds,
        observe=_observer(feed) if watch else None,
        track=track,
        progress=name if progress else None,
    )
    history = trainer.fit(method, feed.batches())
    network, head = method.result(TrainingSample.whole(feed))
    return Trained(network, head.to(feed.runtime.device), history, feed)


def watched_positions(feed: Feed) -> dict[str, Tensor]:
    """The fixed images of each domain that the report follows through training."""
    cheap = feed.frozen or feed.plan.options.image_size <= 64
    most = _WATCHED_IMAGES if cheap else _WATCHED_STREAMED_IMAGES
    return {role: chosen for role, chosen in feed.sample(most).items() if role != "shots"}


def _observer(feed: Feed) -> Callable[[Method[Any]], dict[str, Tensor]]:
    watched = watched_positions(feed)

    @torch.no_grad()
    def observe(method: Method[Any]) -> dict[str, Tensor]:
        network, head = method.result(TrainingSample(feed, watched))
        head = copy.deepcopy(head).cpu()
        snapshot: dict[str, Tensor] = {}
        for role, chosen in watched.items():
            embeddings = feed.run(network, role, chosen)
            confidence, labels = head(embeddings).softmax(1).max(1)
            snapshot |= {f"{role}_labels": labels, f"{role}_confidence": confidence}
            snapshot[f"{role}_embeddings"] = embeddings
        return snapshot

    return observe
