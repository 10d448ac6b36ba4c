"""What a run starts from: its data, and perhaps a model. `da check` reads them the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torch import nn

from da_adapt.errors import UsageError
from da_adapt.fit.given import AnyModel, GivenModel, class_difference, folder_of
from da_adapt.read.inputs import Inputs
from da_adapt.read.memory import AnyData
from da_adapt.run.carried import labelled_images, run_holding
from da_backbones import Precision


@dataclass(frozen=True)
class Start:
    source: AnyData | None
    target: AnyData | None
    shots: AnyData | None
    test: AnyData | None
    further: Sequence[AnyData]
    model: AnyModel | None
    encoder: nn.Module | None

    @classmethod
    def of(
        cls,
        source: AnyData | None,
        target: AnyData | None,
        shots: AnyData | None,
        test: AnyData | None,
        further: Sequence[AnyData],
        model: AnyModel | None,
        encoder: nn.Module | None,
    ) -> Self:
        if target is None and (model is not None or (further and shots is None)):
            source, target = None, source  # Data that stands alone is then the target.
        sourced = source is not None or bool(further)
        if model is None and not sourced:
            raise UsageError("give a source, or a model to start from")
        if model is None and encoder is not None:
            raise UsageError("--encoder makes the module of a --from model; give that too")
        if not sourced and target is None:
            raise UsageError("there is nothing to adapt to: give TARGET")
        return cls(source, target, shots, test, further, model, encoder)

    def given(self, precision: Precision) -> GivenModel | None:
        return None if self.model is None else GivenModel.of(self.model, self.encoder, precision)

    def inputs(self, given: GivenModel | None, carry_labels: bool = True) -> Inputs:
        earlier = run_holding(folder_of(self.model)) if carry_labels else None
        data = self.source, self.target, self.shots, self.test, self.further
        classes = given.model.classes if given else ()
        inputs = Inputs.load(*data, classes, labelled_images(earlier) if earlier else None)
        if given and (difference := class_difference(given.model, inputs.classes, "the source")):
            raise UsageError(difference)
        return inputs
