import json
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from da_backbones import Classifier
from da_train import TrainingError, runtime
from da_train.runtime import synchronise_batch_norm
from drawing import draw_folder
from processes import every_method
from processes.launching import finish, free_port, launch
from stand_in_backbone import timm_folder

VISDA_CLASSES = (
    *("aeroplane", "bicycle", "bus", "car", "horse", "knife"),
    *("motorcycle", "person", "plant", "skateboard", "train", "truck"),
)
REPRODUCE = Path(__file__).parents[2] / "apps" / "reproduce"


@pytest.fixture(scope="module")
def by_two(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("two")
    finish(launch(every_method.__file__, shapes, out))
    return out


def assert_same_run(first, second):
    weights = (load_file(run / "model" / "model.safetensors") for run in (first, second))
    for (name, ours), (_, theirs) in zip(*(sorted(w.items()) for w in weights), strict=True):
        # Familiarity is solved for after training, which magnifies the rounding.
        within = 1e-3 if name.startswith("familiarity.") else 1e-5
        assert_close({name: ours}, {name: theirs}, rtol=1e-4, atol=within)
    ours, theirs = (json.loads((run / "metrics.json").read_text()) for run in (first, second))
    assert (ours["n"], ours["per_class"]) == (27, theirs["per_class"])
    for row, other in zip(ours["log"], theirs["log"], strict=True):
        assert row == pytest.approx(other, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("case", every_method.CASES)
def test_two_processes_give_the_run_of_one(case, by_two, shapes, tmp_path):
    assert_same_run(by_two / case, every_method.train(case, shapes, tmp_path).path)


def test_two_machines_give_the_run_of_one_and_only_the_first_writes(da, shapes, tmp_path):
    command = ["adapt", shapes / "source", shapes / "target", "--test", shapes / "test"]
    command += ["--method=tpn", "--steps=6", "--batch-size=13", "--precision=fp32"]
    command += ["--set=optimizer=sgd", "--set=threshold=0", "--out"]
    port, machines = free_port(), []
    for rank in range(2):
        (tmp_path / str(rank)).mkdir()
        options = ("--num_machines=2", f"--machine_rank={rank}", "-m", "da_adapt")
        machines.append(launch(*options, *command, "run", port=port, cwd=tmp_path / str(rank)))
    assert "on 2 × cpu" in next(iter([finish(machine) for machine in machines]))
    assert list((tmp_path / "1").iterdir()) == []
    assert da(*command, tmp_path / "alone")[0] == 0
    assert_same_run(tmp_path / "0" / "run", tmp_path / "alone")


def test_two_processes_share_the_extraction_and_give_the_model_of_one(
    da, photos, tmp_path, monkeypatch
):
    backbone = timm_folder(tmp_path / "backbone", "test_efficientnet")
    command = ["adapt", photos / "source", photos / "target", "--test", photos / "test"]
    command += ["--backbone", backbone, "--precision=fp32", "--out"]
    monkeypatch.setenv("DA_CACHE", str(tmp_path / "cache-of-two"))
    finish(launch("-m", "da_adapt", *command, tmp_path / "two"))
    monkeypatch.setenv("DA_CACHE", str(tmp_path / "cache-of-one"))
    assert da(*command, tmp_path / "one")[0] == 0
    files = sorted((photos / "test").glob("*/*"))
    two, one = (
        Classifier.from_pretrained(tmp_path / name).probabilities(files, "fp32")
        for name in ("two", "one")
    )
    assert_close(two, one, rtol=0, atol=1e-3)
    assert one.std(0).max() > 0.05


def test_several_processes_on_a_mac_use_its_cores(monkeypatch):
    asked = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(runtime, "PartialState", lambda **options: asked.append(options["cpu"]))
    runtime.Runtime()
    assert asked == [True]
    with pytest.raises(TrainingError, match="cannot share mps"):
        runtime.Runtime(device="mps")


def test_synchronised_batch_norm_keeps_a_networks_function():
    torch.manual_seed(0)
    network, images = timm.create_model("test_efficientnet").eval(), torch.randn(2, 3, 32, 32)
    before = network(images)
    synchronise_batch_norm(network)
    assert any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in network.modules())
    assert_close(network.eval()(images), before, rtol=0, atol=0)


@pytest.mark.parametrize("backbone", ["conv6", pytest.param(None, marks=pytest.mark.slow)])
def test_the_visda_script_reaches_its_table(backbone, tmp_path):
    for seed, (name, suffix) in enumerate({"train": "png", "validation": "jpg"}.items()):
        folder = tmp_path / "visda" / name
        draw_folder(
            folder, 3, seed, name == "validation", size=72, classes=VISDA_CLASSES, suffix=suffix
        )
        files = (file.relative_to(folder) for file in sorted(folder.glob("*/*")))
        lines = [f"{file} {VISDA_CLASSES.index(file.parent.name)}\n" for file in files]
        (folder / "image_list.txt").write_text("".join(lines))
    options = ["--data", tmp_path / "visda", "--out", tmp_path / "out", "--steps=2"]
    options += ["--backbone", backbone] if backbone else ["--batch-size=8"]
    output = finish(launch(REPRODUCE / "tpn_visda.py", *options))
    assert output.count(f"| {' | '.join(VISDA_CLASSES)} | Mean |") == 1
    lines = map(json.loads, (tmp_path / "out" / "results.jsonl").read_text().splitlines())
    assert [(line["label"], line["n"]) for line in lines] == [("source-only", 36), ("tpn", 36)]
