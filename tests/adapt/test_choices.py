"""What the plan chooses, and that each kind of run learns."""

import copy
import shutil

import numpy as np
import pytest
import torch
from datasets import ClassLabel, Dataset, Image
from PIL import Image as Picture
from torch import nn

from da_adapt.ship.predictions import evaluate
from da_train import METHODS
from da_train.guide import Guide
from da_train.solvers import SOLVERS
from drawing import draw_folder
from stand_in_backbone import timm_folder


@pytest.mark.parametrize("method", ["auto", "tpn", "dsne", "dsne-teacher"])
def test_its_presets_can_learn_the_shapes(method, quick, shapes):
    """That adapting helps is tested in train/test_efficacy.py."""
    shots = shapes / "shots" if "dsne" in method else None
    run = quick(method=method, labeled_target=shots, test=shapes / "test", steps=100)
    assert run.metrics["accuracy"] > 0.9


def test_dsne_learns_with_an_optimiser_that_adds_decay_to_the_gradient(quick, shapes):
    data = {"labeled_target": shapes / "shots", "test": shapes / "test"}
    run = quick(method="dsne", backbone="lenet", steps=150, settings={"optimizer": "adam"}, **data)
    assert run.metrics["accuracy"] > 0.7


@pytest.mark.usefixtures("default_is_out_of_reach")
def test_classes_that_differ_only_in_colour_keep_it(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("da_adapt.fit.choice._ROUNDS", (3,))  # No other network can win.
    random = np.random.default_rng(0)
    for domain, light in (("source", 0), ("target", 40)):
        for name, colour in {
            "red": (180, 40, 40),
            "green": (40, 180, 40),
            "dark": (30,) * 3,
        }.items():
            (tmp_path / domain / name).mkdir(parents=True)
            for number in range(12):
                pixels = (light + random.normal(colour, 15, (24, 24, 3))).clip(0, 255)
                Picture.fromarray(pixels.astype(np.uint8)).save(
                    tmp_path / domain / name / f"{number}.png"
                )
    data = (tmp_path / "source", tmp_path / "target")
    run = quick(*data, test=tmp_path / "target", steps=250, settings={"baseline": True})
    assert run.metrics["settings"]["backbone"] == "conv6-signed"
    assert run.metrics["accuracy"] == 1
    assert quick().metrics["settings"]["backbone"] == "conv6"


@pytest.mark.parametrize("method", ["auto", "dsne", "ccsa", "fine-tune", "fada"])
def test_shots_may_be_unequal_or_absent_and_need_no_target(method, quick, shapes, tmp_path):
    shots = shutil.copytree(shapes / "shots", tmp_path / "shots")
    shutil.rmtree(shots / "bar")
    (shots / "ring" / "0.png").unlink()
    run = quick(target=None, labeled_target=shots, method=method, settings={"baseline": True})
    assert run.metrics["baseline_method"] == "fine-tune"
    assert run.metrics["data"]["shots"]["counts"] == {"bar": 0, "cross": 2, "ring": 1}


def test_tpn_aligns_more_classes_than_fit_a_batch(quick, tmp_path):
    classes = [f"class {number}" for number in range(40)]
    source = draw_folder(tmp_path / "source", 2, seed=0, classes=classes)
    run = quick(source, method="tpn", backbone="lenet", steps=30, settings={"threshold": 0})
    assert run.metrics["log"][-1]["general"] > 0
    assert run.model.head.combined.shape == (40, 10)


def test_auto_hands_over_the_baseline_when_it_collapses(quick, shapes, monkeypatch):
    def collapsed(method, data):
        head = method.new_head()
        head.bias.data[0] = 1e3
        return method.encoder, head

    monkeypatch.setattr(METHODS["teacher"], "result", collapsed)
    run = quick(test=shapes / "test", steps=60, settings={"baseline": True})
    assert set(run.metrics["warnings"]) == {"collapse", "forgetting"}
    assert run.metrics["adapted_accuracy"] == pytest.approx(1 / 3)
    shipped = evaluate(run.model, shapes / "test")["accuracy"]
    assert shipped == run.metrics["accuracy"] == run.metrics["baseline_accuracy"] > 0.5
    assert (run.path / "adapted" / "model.safetensors").exists()


def test_auto_hands_over_the_baseline_when_it_is_far_less_sure(quick, monkeypatch):
    def hesitant(method, data):
        for parameter in method.head.parameters():
            parameter.data /= 20
        return method.encoder, method.head

    monkeypatch.setattr(METHODS["teacher"], "result", hesitant)
    metrics = quick(steps=60, settings={"baseline": True}).metrics
    assert (list(metrics["warnings"]), metrics["handed_over_baseline"]) == (["doubt"], True)


def test_the_baseline_guides_a_target_of_one_class(quick, shapes, monkeypatch):
    guides, steer = [], Guide.steer
    monkeypatch.setattr(Guide, "steer", lambda own, *rest: guides.append(own) or steer(own, *rest))
    rings = shapes / "source" / "ring"
    run = quick(target=rings, backbone="conv6", steps=80, settings={"baseline": True})
    assert run.model.classes[guides[0].shares.argmax()] == "ring"
    assert run.metrics["signals"]["class_shares"]["ring"] == 1


def test_a_users_module_and_datasets(quick, shapes):
    files = sorted((shapes / "source").glob("*/*"))
    source = Dataset.from_dict(
        {"image": [str(file) for file in files], "label": [file.parent.name for file in files]}
    )
    source = source.cast_column("image", Image()).class_encode_column("label")
    assert isinstance(source.features["label"], ClassLabel)
    module = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(2))
    before = copy.deepcopy(module.state_dict())
    run = quick(source, source.remove_columns("label"), backbone=module, test=shapes / "test")
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(run.model.encoder.features.backbone[0].weight, before["0.weight"])
    assert evaluate(run.model, shapes / "test")["accuracy"] == run.metrics["accuracy"]


@pytest.mark.parametrize("method", ["auto", "tpn"])
def test_each_depth_trains_its_part_of_a_backbone(method, quick, photos, tiny_resnet):
    def trained(depth, lr):
        settings = {"depth": depth, "lr": lr, "image_size": 48, "blocks": 1, "report": True}
        options = {"backbone": tiny_resnet, "method": method, "precision": "fp32", "steps": 4}
        run = quick(
            photos / "source", photos / "target", test=photos / "test", settings=settings, **options
        )
        assert evaluate(run.model, photos / "test", "fp32")["accuracy"] == run.metrics["accuracy"]
        return dict(run.model.encoder.features.backbone.named_parameters())

    start = trained("adapter", 0.5)
    moved = {
        depth: {name for name, p in trained(depth, 0.01).items() if not torch.equal(p, start[name])}
        for depth in ("adapter", "last", "all")
    }
    assert set() == moved["adapter"] < moved["last"] < moved["all"]
    assert "conv1.0.weight" in moved["all"] - moved["last"]


def test_features_are_computed_once_and_never_stale(
    solved, photos, tiny_resnet, extracted, tmp_path
):
    target = shutil.copytree(photos / "target", tmp_path / "target")

    def computed(size=48, **options):
        extracted.clear()
        options = {"backbone": tiny_resnet, "precision": "fp32"} | options
        solved(target=target, settings={"image_size": size}, **options)
        return len(extracted)

    assert [computed(), computed(method="coral"), computed(seed=1)] == [105, 0, 0]
    shutil.copyfile(photos / "test" / "bar" / "0.png", target / "bar" / "0.png")
    assert computed() == 1
    retrained = str(timm_folder(tmp_path / "retrained", "test_resnet", seed=1))
    changed = [computed(size=40), computed(backbone=retrained), computed(precision="bf16")]
    assert changed == [105] * 3


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 4, 7, stride=3)

    def forward(self, images):
        return self.convolution(images).relu().view(len(images), -1)


class WithAuxiliaryOutput(Viewing):
    def forward(self, images):
        features = super().forward(images)
        return (features, features[:, :2]) if self.training else features


@pytest.mark.parametrize("kind", [Viewing, WithAuxiliaryOutput])
def test_a_module_may_use_view_or_give_auxiliary_outputs(kind, quick, shapes):
    torch.manual_seed(0)
    run = quick(backbone=kind(), method="source-only", steps=100)
    assert evaluate(run.model, shapes / "source")["accuracy"] > 0.9


def test_a_tracker_receives_the_losses(quick):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = quick(method="dann", settings={"log_with": "tensorboard"})
    events = EventAccumulator(str(run.path / "logs" / "dann")).Reload().Scalars("domain")
    assert [event.value for event in events] == pytest.approx(
        [r["domain"] for r in run.metrics["log"]]
    )


def test_methods_lists_each_name_first(da):
    names = [line.split()[0] for line in da("methods")[1].splitlines()]
    assert names == ["auto", *SOLVERS, *METHODS]
