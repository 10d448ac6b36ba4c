"""`--max-error`: which predictions need a person's review, by the audit that the model carries."""

from dataclasses import dataclass
from typing import Self

import torch

from da_adapt.judge.audit import DEFAULT_IMAGES, MOST_IMAGES, checked_images
from da_backbones import Classifier
from da_train.risk import CONFIDENCE, fewest_labels, labels_needed, least_trust, trust


@dataclass(frozen=True)
class Review:
    max_error: float
    labels: int
    least_trust: float | None
    obstacle: str | None = None
    """Why no image can pass, and what would help."""

    @classmethod
    def of(cls, model: Classifier, max_error: float) -> Self:
        audit, limit = model.info.get("audit"), f"{100 * max_error:g}%"
        fewest, start = fewest_labels(max_error), "every image is marked for review, as "
        if not audit:
            advised = min(MOST_IMAGES, max(DEFAULT_IMAGES, -(-2 * fewest // 10) * 10))
            return cls(
                max_error,
                0,
                None,
                f"{start}the model has no audit labels. A limit of {limit} needs at least "
                f"{fewest:,}, and usually twice that: da audit RUN --images {advised}",
            )
        checked, labels = checked_images(audit), audit["labels"]
        if (least := least_trust(checked, max_error)) is not None:
            return cls(max_error, labels, least)
        needed = labels_needed(checked, max_error)
        remedy = f"About {needed or 0:,} are needed in all: da audit RUN --images {needed}"
        if needed is None or needed > min(MOST_IMAGES, audit["images"]):
            how = (
                f"About {needed:,} would be needed" if needed else f"At least {fewest:,} are needed"
            )
            cause = (
                "more than an audit can ask" if needed else "but the surest images err too often"
            )
            remedy = f"{how}, {cause}: teach the model with `da label`, or raise the limit"
        obstacle = f"{start}{labels:,} audit labels cannot show an error under {limit}. {remedy}"
        return cls(max_error, labels, None, obstacle)

    def passes(self, confidence: float, unfamiliar: float | None) -> bool:
        scores = None if unfamiliar is None else torch.tensor(unfamiliar)
        trusted = float(trust(torch.tensor(confidence), scores))
        return self.least_trust is not None and trusted >= self.least_trust

    def summary(self, passed: int, images: int) -> str:
        return (
            f"{passed:,} of {images:,} images need no review. By {self.labels:,} audit labels, "
            f"such images' error rate is under {100 * self.max_error:g}% with {CONFIDENCE:.0%} "
            "confidence, if they are like the run's target."
        )
