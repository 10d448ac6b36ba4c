"""Trains every method briefly. As a script it takes the data's folder and one for the runs."""

import sys
from dataclasses import fields
from pathlib import Path

import torch
from torch import nn

from da_adapt import adapt
from da_train import METHODS

# Adam and Muon turn a rounding error in a tiny gradient into a whole step; SGD does not.
SETTINGS = {"optimizer": "sgd", "lr": 0.01, "freeze_batch_norm": True, "dropout": False}
CASES = [*METHODS, "teacher over features", "tpn over features"]


def train(case, data, out):
    name = case.split()[0]
    kind, frozen = METHODS[name], "features" in case
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 4, 5, 4), nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout())
    known = {field.name for field in fields(kind.Config)}
    settings = {key: value for key, value in {"threshold": 0, "width": 8}.items() if key in known}
    settings |= {"baseline": name == "teacher", "report": name == "teacher"}
    settings |= {"depth": "adapter"} if frozen else {"augment": "strong"}
    # Neither the batch of 7 nor the 27 test images divide between two processes.
    return adapt(
        data / "source",
        data / "target",
        out / case,
        labeled_target=data / "shots" if "shots" in kind.views + kind.optional_views else None,
        test=data / "test",
        method=name,
        backbone=module,
        steps=6,
        batch_size=7,
        precision="fp32",
        settings=SETTINGS | settings,
        quiet=True,
    )


if __name__ == "__main__":
    for case in CASES:
        train(case, *map(Path, sys.argv[1:]))
    # The others wait in a collective while the first downloads or solves, for however long.
    backend = torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
    assert backend.options._timeout.days >= 1
