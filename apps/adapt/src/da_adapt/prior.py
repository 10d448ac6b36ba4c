"""What the baseline, which is trained first, tells `auto` of the target's classes."""

from dataclasses import replace

import torch

from da_adapt.evidence import predict
from da_adapt.feed import Feed
from da_adapt.training import Trained

_IMAGES = 2_000
_CONFIDENT = 0.9
_ABSENT = 0.15
"""Of an even share."""


def informed_by(baseline: Trained, feed: Feed) -> Feed:
    """Turn off `auto`'s class balance if a confident baseline finds a class absent.

    Early in training, the balance could otherwise fill that class with a look-alike.
    """
    plan = feed.plan
    if plan.method != "auto" or not plan.config.balance or feed.inputs.target is None:
        return feed
    labels, confidence = predict(baseline, "target", feed.spread("target", _IMAGES))
    counts = torch.bincount(labels, minlength=len(feed.inputs.source.classes)).float()
    if confidence.mean() < _CONFIDENT or counts.min() >= _ABSENT * counts.mean():
        return feed
    return replace(feed, plan=replace(plan, config=replace(plan.config, balance=0.0)))
