"""What CUDA does not give unless it is asked."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from da_adapt import adapt
from da_backbones import exact_arithmetic
from da_train import METHODS, Runtime, sweep
from stand_in_backbone import timm_folder

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
    pytest.mark.filterwarnings("error:.*deterministic"),
]


def assert_repeats(data, out, method, settings=(), **options):
    kind = METHODS[method]
    shots = data / "shots" if "shots" in kind.views + kind.optional_views else None
    settings = {"baseline": False, "report": False, **dict(settings)}
    options |= {"method": method, "steps": 12, "settings": settings, "labeled_target": shots}
    runs = [
        adapt(data / "source", data / "target", out / str(number), seed=seed, **options)
        for number, seed in enumerate((1, 1, 2))
    ]
    first, again, other = (load_file(run.path / "model" / "model.safetensors") for run in runs)
    assert_close(again, first, rtol=0, atol=0)
    assert any(not torch.equal(other[name], first[name]) for name in first)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("method", METHODS)
def test_a_seed_gives_the_same_weights(method, precision, shapes, tmp_path):
    backbone = "conv6" if method == "teacher" else "lenet"
    assert_repeats(shapes, tmp_path, method, backbone=backbone, precision=precision)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit"])
def test_a_seed_gives_the_same_fine_tuned_backbone(name, photos, tmp_path):
    backbone = str(timm_folder(tmp_path / "backbone", name))
    settings = {"depth": "all", "image_size": 320, "freeze_batch_norm": False}
    assert_repeats(photos, tmp_path, "tpn", settings, backbone=backbone, batch_size=16)


def test_float32_keeps_all_its_bits(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    torch.manual_seed(0)
    images = torch.randn(64, 128, 16, 16)
    network = nn.Sequential(nn.Conv2d(128, 128, 3), nn.Flatten(), nn.Linear(128 * 14 * 14, 64))
    with torch.no_grad():
        exact = network.double()(images.double()).float()
        careless = network.float().cuda()(images.cuda()).cpu()
    ours = sweep(Runtime("fp32"), network, images.__getitem__, 64, 64)
    assert (ours - exact).abs().max() < 2e-5
    if torch.cuda.get_device_capability() >= (8, 0):  # Older cards have no TF32.
        assert (careless - exact).abs().max() > 1e-4


def test_the_callers_settings_come_back():
    def settings():
        deterministic = torch.are_deterministic_algorithms_enabled()
        return deterministic, torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()

    before = settings()
    with exact_arithmetic(torch.device("cuda")):
        assert torch.are_deterministic_algorithms_enabled()
    assert settings() == before
