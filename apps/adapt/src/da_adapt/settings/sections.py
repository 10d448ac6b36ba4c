"""A candidate's settings, in sections. Each part of the product reads only its own."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal

from da_backbones import Architecture, Precision, ValueRange
from da_train import Optimization

Depth = Literal["adapter", "last", "all"]


@dataclass(frozen=True)
class Input:
    image_size: int
    channels: int


@dataclass(frozen=True)
class Computation:
    seed: int = 0
    precision: Precision = "auto"


@dataclass(frozen=True)
class Training:
    steps: int
    batch_size: int
    augment: Literal["none", "light", "shape", "strong", "photo"]
    depth: Depth
    blocks: int = 3
    freeze_batch_norm: bool = False
    dropout: bool = True
    centre_domains: bool = False
    """Over a frozen backbone: give each domain's features zero mean."""


@dataclass(frozen=True)
class Judging:
    baseline: bool = True
    select: str = "agreement"
    """The rule that chooses among several candidates."""


@dataclass(frozen=True)
class Housekeeping:
    """Settings that leave the weights alone, and so may change when a run is resumed."""

    checkpoint_seconds: float = 60.0
    log_with: str | None = None
    report: bool = True


@dataclass(frozen=True)
class Settings:
    """All that decides one candidate's weights. A solver has no `training` or `optimization`."""

    backbone: str
    """As the user gave it, which may be a folder."""
    value_range: ValueRange | None
    network: Architecture
    input: Input
    computation: Computation
    method: Any
    """The algorithm's own config."""
    training: Training | None = None
    optimization: Optimization | None = None

    @property
    def frozen(self) -> bool:
        return self.training is None or self.training.depth == "adapter"

    def nested(self) -> dict[str, dict[str, Any]]:
        sections = {name: part for name, part in asdict(self).items() if isinstance(part, dict)}
        if self.training is None:
            sections["network"] = {"backbone": self.network.backbone}
        return sections


type Sections = dict[str, type[Any]]
"""Each section's name and dataclass."""

OF_A_RUN: Sections = {"computation": Computation, "judging": Judging, "housekeeping": Housekeeping}
OF_TRAINING: Sections = {
    "network": Architecture,
    "training": Training,
    "optimization": Optimization,
}


def flattened(nested: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Under the shortest names that `--set` takes."""
    uses = Counter(key for section in nested.values() for key in section)
    return {
        key if uses[key] == 1 else f"{name}.{key}": value
        for name, section in nested.items()
        for key, value in section.items()
    }
