"""A tiny task that every method can train on."""

from dataclasses import fields

import torch
from torch import nn

from da_train import METHODS, Optimization, Runtime, Task, Trainer

GENERATIVE = ["g2a", "sbada-gan"]
# Odd sizes, which neither two processes nor a strided convolution divide evenly.
BATCH, IMAGE = 7, (1, 7, 9)
CLASSES, EMBEDDING = 3, 5
STEPS, RATE = 6, 0.05
SGD = Optimization("sgd", lr=RATE, weight_decay=0, schedule="constant")


def build(name, shape=IMAGE, **options):
    """The method on a small encoder, narrow, with every term on and every target confident."""
    torch.manual_seed(0)
    inputs = torch.Size(shape).numel()
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, EMBEDDING))
    known = {field.name for field in fields(METHODS[name].Config)}
    wanted = {"width": 4, "threshold": 0.0, "tpn_weight": 0.6, "dsne_weight": 0.1}
    small = {key: value for key, value in wanted.items() if key in known}
    task = Task(CLASSES, EMBEDDING, shape, BATCH, has_shots=True)
    return METHODS[name](encoder, task, METHODS[name].Config(**small | options))


def batch_at(step, shape=IMAGE):
    random = torch.Generator().manual_seed(step)
    source, target, target_strong, shots = torch.rand(4, BATCH, *shape, generator=random)
    return {
        "source": source,
        "source_plain": source.sqrt(),
        "source_labels": torch.randperm(BATCH, generator=random) % CLASSES,
        "target": target.square(),
        "target_strong": target_strong.square(),
        "shots": shots.square(),
        "shot_labels": torch.randperm(BATCH, generator=random) % CLASSES,
    }


def train(method, precision="fp32", optimization=SGD, steps=STEPS, **options):
    runtime = Runtime(precision)
    labels_of = {"source": "source_labels", "shots": "shot_labels"}

    def batches(steps, views):
        for step in steps:
            batch = batch_at(step, method.task.input_shape)
            labels = {labels_of[v]: batch[labels_of[v]] for v in views if v in labels_of}
            yield labels | {view: batch[view][runtime.share(BATCH)] for view in views}

    Trainer(steps, optimization, runtime=runtime, **options).fit(method, batches)
    return method
