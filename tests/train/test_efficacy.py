"""Each method beats the same run with its own losses at weight zero."""

import pytest
import torch
from torch import nn

from da_train import METHODS, Optimization, Runtime, Task, Trainer

CLASSES, SIDE, WIDTH, BATCH, IMAGES, STEPS = 3, 4, 16, 48, 300, 100
BASELINES = {"source-only", "fine-tune"}
OWN_WEIGHTS = {
    "teacher": ["consistency_weight"],
    "tpn": ["alpha", "beta"],
    "tpn-gen": ["alpha"],
    "tpn-task": ["beta"],
    "dsne": ["alpha"],
    "dsne-teacher": ["consistency_weight"],
    "ccsa": ["alpha"],
    "rtn": ["mmd_weight", "entropy_weight"],
    "adda": ["rate"],
    "vada": ["domain_weight", "target_weight"],
    "dirt-t": ["domain_weight", "target_weight"],
    "g2a": ["target_weight"],
    "sbada-gan": ["realism_weight", "self_label_weight", "mix_weight"],
}
# A glare that varies from image to image misleads a few labels, and changes the covariance.
FEW_SHOT = {"shift": 0.8, "varied": True}
PROTOTYPES = {"shift": 0.5, "varied": True, "steps": 60, "prototypes": "source"}
OPTIONS = {
    "tpn": PROTOTYPES,
    "tpn-gen": PROTOTYPES,
    "tpn-task": PROTOTYPES,
    "dsne": FEW_SHOT | {"normalize": False, "margin": 10.0},
    "dsne-teacher": {"varied": True, "alpha": 0.0, "supervised": 0.5, "threshold": 0.7},
    "ccsa": FEW_SHOT,
    "fada": FEW_SHOT,
    "coral": {"varied": True},
    "self-ensembling": {"threshold": 0.7},
    "g2a": {"shift": 0.5, "steps": 200},
}


def domain(random, shift, varied):
    """Each class lights its own pixel. Glare lights the first class's too, and some spare ones."""
    labels = torch.arange(IMAGES) % CLASSES
    rows = 0.05 * torch.randn(IMAGES, SIDE * SIDE, generator=random) + 0.1
    rows[torch.arange(IMAGES), labels] += 0.4
    glare = shift * (2 * torch.rand(IMAGES, generator=random) if varied else torch.ones(IMAGES))
    rows[:, 0] += glare
    rows[:, -4:] += glare[:, None] / 2
    return rows.view(-1, 1, SIDE, SIDE), labels


def accuracy(name, seed=0, steps=STEPS, shift=0.4, varied=False, **options):
    kind, random = METHODS[name], torch.Generator().manual_seed(seed)
    (source, labels), (target, _), (test, truth) = (
        domain(random, s, varied) for s in (0, shift, shift)
    )

    def batches():
        while True:
            old, new = torch.randint(IMAGES, (2, BATCH), generator=random)
            shots = torch.arange(BATCH) % CLASSES
            noise = 0.1 * torch.randn(target[new].shape, generator=random)
            yield {
                "source": source[old],
                "source_plain": source[old],
                "source_labels": labels[old],
                "target": target[new],
                "target_strong": target[new] + noise,
                "shots": target[shots],
                "shot_labels": labels[shots],
            }

    class Data:
        def labels(self, domain):
            return labels

        def embed(self, network, domain):
            return network.cpu()({"source": source, "target": target}[domain])

    torch.manual_seed(seed)
    encoder = nn.Sequential(
        nn.Flatten(), nn.Linear(SIDE * SIDE, 32), nn.ReLU(), nn.Linear(32, WIDTH)
    )
    narrow = {"width": 8 if kind.needs_pixels else 32} if hasattr(kind.Config, "width") else {}
    task = Task(CLASSES, WIDTH, (1, SIDE, SIDE), BATCH, has_shots="shots" in kind.views)
    method = kind(encoder, task, kind.Config(**narrow | options))
    Trainer(steps, Optimization(lr=0.01), seed, Runtime("fp32")).fit(method, batches())
    with torch.no_grad():
        encoder, head = method.cpu().result(Data())
        return float((head(encoder(test)).argmax(1) == truth).float().mean())


@pytest.mark.parametrize("name", [name for name in METHODS if name not in BASELINES])
def test_a_method_beats_itself_switched_off(name):
    options, off = OPTIONS.get(name, {}), dict.fromkeys(OWN_WEIGHTS.get(name, ["weight"]), 0.0)
    assert accuracy(name, **options) > accuracy(name, **options | off) + 0.05


def test_source_only_learns_the_source_and_fine_tune_the_target():
    assert accuracy("source-only", shift=0) > 0.95
    assert accuracy("fine-tune", shift=0.8) > accuracy("source-only", shift=0.8) + 0.2
