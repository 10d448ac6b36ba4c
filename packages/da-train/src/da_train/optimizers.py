"""One optimiser for each of a method's networks, and the learning-rate schedule."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from da_train.method import Method, Pace, Update
from da_train.runtime import Runtime


@dataclass(frozen=True)
class Optimization:
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    lr: float = 1e-3
    weight_decay: float = 5e-4
    schedule: Literal["cosine", "constant"] = "cosine"
    warmup: float = 0.05
    """The share of the steps over which a cosine schedule rises."""
    backbone_lr_factor: float = 1.0

    def factor(self, step: int, steps: int) -> float:
        """The learning rate at `step`, as a share of `lr`."""
        if self.schedule == "constant":
            return 1.0
        rising = self.warmup * steps
        if step < rising:
            return min(1.0, (step + 1) / rising)
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


class Optimizers:
    def __init__(self, method: Method[Any], settings: Optimization, runtime: Runtime):
        self.settings, self.runtime = settings, runtime
        self.trainable: dict[str, list[Tensor]] = {}
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        for name, network in method.named_children():
            parameters = {k: p for k, p in network.named_parameters() if p.requires_grad}
            self.trainable[name] = list(parameters.values())
            if parameters:
                self.optimizers[name] = self._create(parameters, method.paces().get(name, Pace()))

    def _create(self, parameters: dict[str, nn.Parameter], pace: Pace) -> torch.optim.Optimizer:
        settings = self.settings
        by_factor: dict[float, list[nn.Parameter]] = {}
        for name, parameter in parameters.items():
            factor = settings.backbone_lr_factor if "backbone." in name else 1.0
            by_factor.setdefault(factor * pace.rate, []).append(parameter)
        groups = [{"params": group, "factor": factor} for factor, group in by_factor.items()]
        decay = settings.weight_decay
        if settings.optimizer == "sgd":
            return torch.optim.SGD(groups, momentum=pace.momentum, weight_decay=decay, fused=True)
        adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return adam(groups, betas=(pace.momentum, 0.999), weight_decay=decay, fused=True)

    def set_rate(self, share: float) -> None:
        for optimizer in self.optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = self.settings.lr * group["factor"] * share

    def apply(self, update: Update) -> None:
        """Descend the update's losses. No other network receives a gradient."""
        parameters = [p for name in update.networks for p in self.trainable[name]]
        first, *others = update.losses.values()
        torch.autograd.backward(sum(others, first), inputs=parameters)
        self.runtime.average([p.grad for p in parameters if p.grad is not None])
        for name in update.networks:
            if name in self.optimizers:
                self.optimizers[name].step()
        for parameter in parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{name}/{index}/{key}": value
            for name, optimizer in self.optimizers.items()
            for index, state in optimizer.state_dict()["state"].items()
            for key, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        for path, saved in tensors.items():
            name, index, key = path.split("/")
            optimizer = self.optimizers[name]
            parameter = [p for group in optimizer.param_groups for p in group["params"]][int(index)]
            # Fused kernels walk raw memory, so a moment must be laid out like its parameter.
            moment = saved if key == "step" else torch.empty_like(parameter).copy_(saved)
            optimizer.state[parameter][key] = moment.to(parameter.device)
