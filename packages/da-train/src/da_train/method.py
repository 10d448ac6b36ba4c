"""The interface between a method and the engine."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Protocol

from torch import Tensor, nn
from torch.nn import functional

from da_backbones import Head, LinearHead
from da_train.context import Context
from da_train.errors import TrainingError

View = Literal["source", "source_plain", "target", "target_strong", "shots"]
Regime = Literal["scratch", "frozen", "fine-tuning"]
"""What trains: a new network, a layer over a pretrained backbone, or that backbone too."""
type Presets = Mapping[Regime, Mapping[str, Any]]
Share = Annotated[float, "from 0 to 1"]


@dataclass(frozen=True)
class Task:
    """What a method may know before it sees a batch."""

    num_classes: int
    embedding_size: int
    input_shape: tuple[int, ...]
    """(channels, height, width) for images; (features,) over a frozen backbone."""
    batch_size: int
    has_shots: bool = False
    has_target: bool = True
    shares: tuple[float, ...] | None = None
    """Each class's share of the target, if the user knows them."""


class Batch:
    """One step's data. There is no field for the target's labels.

    Inputs are this process's share of the batch; labels cover the whole batch, like the
    embeddings that `Context.embed` returns. `target_strong` is a second view of `target`.
    `source_plain` is `source` without augmentation.
    """

    __slots__ = (
        "shot_labels",
        "shots",
        "source",
        "source_labels",
        "source_plain",
        "target",
        "target_strong",
    )

    source: Tensor
    source_plain: Tensor
    source_labels: Tensor
    target: Tensor
    target_strong: Tensor
    shots: Tensor
    shot_labels: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]):
        for name, tensor in tensors.items():
            if name not in self.__slots__:
                raise TrainingError(f"a batch has no field {name!r}: {', '.join(self.__slots__)}")
            setattr(self, name, tensor)


class Update:
    """One optimiser step: the named networks descend the sum of the named losses."""

    def __init__(self, *networks: str, **losses: Tensor):
        self.networks, self.losses = networks, losses


@dataclass(frozen=True)
class Stage:
    """A part of the schedule. Only the `views` that it names are read and augmented."""

    name: str
    step: Callable[[Batch, Context], Iterator[Update]]
    views: tuple[View, ...]
    share: float = 1.0
    """Its part of the steps, relative to the other stages' shares."""
    start: Callable[[], None] | None = None
    """Runs once, before its first step."""
    rate: float = 1.0
    """A factor on the learning rate."""


@dataclass(frozen=True)
class Pace:
    """How one network's optimiser departs from the run's."""

    rate: float = 1.0
    """A factor on the learning rate."""
    momentum: float = 0.9
    """SGD's momentum, or Adam's β₁."""


class TrainingSet(Protocol):
    """The training set, unaugmented, for methods that start or end with a pass over it."""

    def labels(self, domain: Literal["source", "shots"]) -> Tensor: ...

    def embed(self, network: nn.Module, domain: Literal["source", "target", "shots"]) -> Tensor: ...


class Method[ConfigT](nn.Module):
    """A config, networks and a step.

    Every child module is a network that an `Update` can name. All state lives in parameters and
    buffers, so the engine can checkpoint it.
    """

    Config: ClassVar[type[Any]]
    summary: ClassVar[str]
    views: ClassVar[tuple[View, ...]] = ("source", "target")
    """The data that the method cannot do without."""
    optional_views: ClassVar[tuple[View, ...]] = ()
    """The data that it uses when the task has it."""
    uses_shares: ClassVar[bool] = False
    """Whether it reads `Task.shares`."""
    needs_pixels: ClassVar[bool] = False
    """Whether it cannot work on a frozen backbone's features."""
    presets: ClassVar[Presets] = {}
    """Its defaults in each regime, where they differ from its config's or the network's."""

    def __init__(self, encoder: nn.Module, task: Task, config: ConfigT | None = None):
        super().__init__()
        self.config: ConfigT = self.Config() if config is None else config
        self.task = task
        self.encoder = encoder
        self.build()

    def build(self) -> None:
        """Create the networks beside the encoder."""
        self.head = self.new_head()

    def learn_from(self, encoder: nn.Module, head: Head, data: TrainingSet) -> None:
        """Receive the run's finished baseline, if it has one, after `prepare`. Only read it."""

    def prepare(self, data: TrainingSet) -> None:
        """Look at a sample of the data before training. It is called again before a resume."""

    def paces(self) -> dict[str, Pace]:
        """The networks, by name, that learn at a pace of their own."""
        return {}

    def stages(self) -> list[Stage]:
        return [Stage("train", self.step, self.views)]

    def step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        raise NotImplementedError

    def result(self, data: TrainingSet) -> tuple[nn.Module, Head]:
        """The encoder and head to ship. Also called during training, so it changes nothing."""
        return self.encoder, self.head

    def new_head(self) -> LinearHead:
        return LinearHead(self.task.embedding_size, self.task.num_classes)

    def source_step(self, batch: Batch, ctx: Context) -> Iterator[Update]:
        """Cross-entropy on the source alone, as in pre-training."""
        (source,) = ctx.embed(self.encoder, batch.source)
        loss = functional.cross_entropy(self.head(source), batch.source_labels)
        yield Update("encoder", "head", source=loss)
