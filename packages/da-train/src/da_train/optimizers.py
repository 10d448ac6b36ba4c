"""One optimiser for each of a method's networks, and the learning-rate schedule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from da_train.method import Method, Pace, Share, Update
from da_train.muon import Muon
from da_train.runtime import Runtime

# An orthogonal update moves each weight less than Adam's does at the same rate.
_MUON_LR_FACTOR = 7.0


@dataclass(frozen=True)
class Optimization:
    optimizer: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    """`muon` trains the backbone's convolutions with Muon, and all else with AdamW."""
    lr: float = 1e-3
    weight_decay: float = 5e-4
    schedule: Literal["cosine", "plateau", "constant"] = "cosine"
    """`plateau` holds the rate for half of the steps, then lowers it in a line to zero."""
    warmup: Share = 0.05
    """The share of the steps over which the rate rises, unless it is constant."""
    backbone_lr_factor: float = 1.0

    def factor(self, step: int, steps: int) -> float:
        """The learning rate at `step`, as a share of `lr`."""
        if self.schedule == "constant":
            return 1.0
        rising = self.warmup * steps
        if step < rising:
            return min(1.0, (step + 1) / rising)
        if self.schedule == "plateau":
            return min(1.0, 2 * (1 - step / steps))
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


class Optimizers:
    def __init__(self, method: Method[Any], settings: Optimization, runtime: Runtime):
        self.settings, self.runtime = settings, runtime
        self.trainable: dict[str, list[Tensor]] = {}
        self.of_network: dict[str, list[torch.optim.Optimizer]] = {}
        for name, network in method.named_children():
            parameters = {k: p for k, p in network.named_parameters() if p.requires_grad}
            self.trainable[name] = list(parameters.values())
            self.of_network[name] = list(self._create(parameters, method.paces().get(name, Pace())))
        self.all = [optimizer for several in self.of_network.values() for optimizer in several]

    def _create(
        self, parameters: dict[str, nn.Parameter], pace: Pace
    ) -> Iterator[torch.optim.Optimizer]:
        settings, decay = self.settings, self.settings.weight_decay
        kernels: list[nn.Parameter] = []
        by_factor: dict[float, list[nn.Parameter]] = {}
        for name, parameter in parameters.items():
            in_backbone = "backbone." in name
            if settings.optimizer == "muon" and in_backbone and parameter.dim() == 4:
                kernels.append(parameter)
            else:
                factor = settings.backbone_lr_factor if in_backbone else 1.0
                by_factor.setdefault(factor * pace.rate, []).append(parameter)
        if kernels:
            factor = _MUON_LR_FACTOR * settings.backbone_lr_factor * pace.rate
            dtype = torch.bfloat16 if self.runtime.bfloat16 else torch.float32
            yield Muon([{"params": kernels, "factor": factor}], pace.momentum, decay, dtype)
        groups = [{"params": group, "factor": factor} for factor, group in by_factor.items()]
        if groups and settings.optimizer == "sgd":
            yield torch.optim.SGD(groups, momentum=pace.momentum, weight_decay=decay, fused=True)
        elif groups:
            adam = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
            yield adam(groups, betas=(pace.momentum, 0.999), weight_decay=decay, fused=True)

    def set_rate(self, share: float) -> None:
        for optimizer in self.all:
            for group in optimizer.param_groups:
                group["lr"] = self.settings.lr * group["factor"] * share

    def apply(self, update: Update) -> None:
        """Descend the update's losses. No other network receives a gradient."""
        parameters = [p for name in update.networks for p in self.trainable[name]]
        first, *others = update.losses.values()
        torch.autograd.backward(sum(others, first), inputs=parameters)
        self.runtime.average([p.grad for p in parameters if p.grad is not None])
        for name in update.networks:
            for optimizer in self.of_network[name]:
                optimizer.step()
        for parameter in parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{number}/{index}/{key}": value
            for number, optimizer in enumerate(self.all)
            for index, state in optimizer.state_dict()["state"].items()
            for key, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        for path, saved in tensors.items():
            number, index, key = path.split("/")
            optimizer = self.all[int(number)]
            parameter = [p for group in optimizer.param_groups for p in group["params"]][int(index)]
            # Fused kernels walk raw memory, so a moment must be laid out like its parameter.
            moment = saved if key == "step" else torch.empty_like(parameter).copy_(saved)
            optimizer.state[parameter][key] = moment.to(parameter.device)
