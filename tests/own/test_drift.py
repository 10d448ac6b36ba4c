import json
import shutil

import pytest
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file

from da_adapt import adapt
from da_adapt.run.saved import SavedRun
from da_backbones import unit_blocks
from da_train.drift import drift_of, fit_profile
from da_train.solvers import Problem, fit_familiarity
from drawing import draw_folder
from evidence.labeller import answer, metrics, typed
from processes.launching import finish, launch


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    root = tmp_path_factory.mktemp("drift")
    target = draw_folder(root / "target", 40, seed=1, shifted=True)
    return adapt(shapes / "source", target, root / "run", method="align", quiet=True).path


def negatives(folder, seed):
    for file in draw_folder(folder, 20, seed).glob("*/*"):
        ImageOps.invert(Image.open(file)).save(file)
    return folder


def test_the_model_alone_tells_a_new_look_from_new_shares(da, run, tmp_path):
    model = shutil.copytree(run / "model", tmp_path / "copy")
    same = draw_folder(tmp_path / "same", 20, seed=7, shifted=True)

    def verdict(data):
        found = json.loads(da("drift", model, data, "--json")[1])
        return found["drifted"], found["shares_changed"], found["command"] is not None

    assert verdict(same) == (False, False, False)
    assert verdict(same / "ring") == (False, True, True)
    assert verdict(moved := negatives(tmp_path / "moved", seed=8))[0] is True
    assert "Only the class shares" in da("drift", model, same / "ring")[1]
    assert da(*typed(da("drift", model, moved)[1].splitlines()[-1]))[0] == 0


def test_the_printed_command_updates_the_model_with_its_labels(da, run, tmp_path):
    run = shutil.copytree(run, tmp_path / "my run")
    answer(da, "label", run, "--images", 4)
    moved = negatives(tmp_path / "moved", seed=8)
    assert da(*typed(da("drift", run, moved)[1].splitlines()[-1]))[0] == 0
    data = metrics(updated := tmp_path / "my run-2")["data"]
    assert (data["source"]["images"], data["shots"]["images"]) == (60, 4)
    later = negatives(tmp_path / "later", seed=9)
    assert json.loads(da("drift", updated, later, "--json")[1])["drifted"] is False


@pytest.mark.slow
def test_two_processes_print_the_answer_of_one_once(da, photos, tiny_resnet, tmp_path):
    data = photos / "source", photos / "target"
    run = adapt(*data, tmp_path / "run", backbone=tiny_resnet, quiet=True).path
    command = ["drift", run, negatives(tmp_path / "moved", seed=8), "--precision=fp32"]
    printed = finish(launch("-m", "da_adapt", *command))
    assert printed.count(da(*command)[1]) == printed.count("shift:") == 1


def test_a_model_without_statistics_says_how_to_get_them(da, timm_model, shapes):
    status, _, errors = da("drift", timm_model, shapes / "test")
    assert (status, "--from MODEL" in errors) == (1, True)


def test_a_model_holds_no_images_embedding(run):
    rows = unit_blocks(SavedRun.load(run).candidates["align"].embeddings["target"], [64])
    familiarity = fit_familiarity(Problem(rows, torch.arange(120) % 2, 2, rows))
    lonely = fit_profile(familiarity, rows, (torch.arange(120) == 0).long(), 2)
    stored = load_file(run / "model" / "model.safetensors")["familiarity.profile.means"]
    assert torch.cdist(torch.cat([lonely.means, stored]), rows).min() > 0.05


def test_false_alarms_are_rare_at_any_size_and_shares():
    random = torch.Generator().manual_seed(0)
    centres = torch.randn(4, 48, generator=random)

    def drawn(count, shares=(1.0, 1, 1, 1), shift=0.0):
        labels = torch.tensor(shares).multinomial(count, True, generator=random)
        return centres[labels] + shift + torch.randn(count, 48, generator=random), labels

    familiarity = fit_familiarity(Problem(*drawn(200), 4, drawn(200)[0]))
    familiarity.profile = fit_profile(familiarity, *drawn(200), 4)
    usual = [drift_of(familiarity, *drawn(count)) for count in [10, 100, 1000] * 10]
    uneven = [drift_of(familiarity, *drawn(100, (9.0, 1, 0, 0))) for _ in range(20)]
    assert sum(found.drifted or found.shares_changed for found in usual) <= 2
    assert all(found.shares_changed and not found.drifted for found in uneven)
    assert all(drift_of(familiarity, *drawn(100, shift=0.4)).drifted for _ in range(10))
