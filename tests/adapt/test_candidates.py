"""Several candidates in one run, and the stages that work from its folder alone."""

import json
import shutil
import sys
from collections import Counter

import pytest
import torch

from da_adapt.fit import fitted
from da_adapt.ship.predictions import evaluate
from da_backbones import BACKBONES
from da_train import Trainer
from da_train.selection import RULES, Agreement, Predictions, Rule
from stand_in_backbone import coarse_pixels

OWN_METHODS = """
from dataclasses import dataclass
from da_train import Method
from da_train.solvers import Probe

@dataclass(frozen=True)
class Config:
    flavour: str = "plain"

class Trained(Method):
    Config = Config
    def step(self, batch, ctx):
        yield from self.source_step(batch, ctx)

class Solved(Probe):
    pass
"""


def test_three_methods_on_two_backbones_share_their_features(
    da, photos, tiny_resnet, extracted, tmp_path
):
    status, printed, plan = da(
        *("adapt", photos / "source", photos / "target", "--test", photos / "test"),
        *(
            "--method=align,tpn,dann",
            f"--backbone=siglip2,{tiny_resnet}",
            "--out",
            tmp_path / "run",
        ),
        *("--steps=10", "--batch-size=12", "--set=image_size=32", "--precision=fp32"),
    )
    assert status == 0, plan
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    asked = [row for row in metrics["candidates"] if row["asked"]]
    backbones = ("siglip2", "test_resnet.r160_in1k")
    assert {(row["method"], row["backbone"]) for row in asked} == {
        (method, backbone) for method in ("align", "tpn", "dann") for backbone in backbones
    }
    assert Counter(extracted) == dict.fromkeys(backbones, 60 + 45 + 27)
    assert len(list(tmp_path.glob("run/candidates/*/model.safetensors"))) == len(backbones)
    report = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert all(row["name"] in printed and row["name"] in report for row in asked)
    titles = [line.partition(":")[0] for line in plan.splitlines()]
    assert titles[titles.index("network") :][:5] == [
        *("network", "method", "baseline", "time", "settings")
    ]


def test_each_candidate_loads_and_scores_as_in_the_table(solved, photos):
    run = solved(method="align,tpn", test=photos / "test", precision="fp32", settings={"steps": 5})
    for row in run.metrics["candidates"]:
        scored = evaluate(run.candidate(row["name"]), photos / "test", "fp32")
        assert scored["accuracy"] == row["accuracy"]


def test_a_candidate_is_the_model_that_its_method_gives_alone(quick):
    alone, among = quick(method="dann").model, quick(method="tpn,dann").candidate("dann")
    torch.testing.assert_close(among.state_dict(), alone.state_dict(), rtol=0, atol=0)


def test_a_moved_run_writes_its_report_again_without_the_data(da, quick, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    settings = {"baseline": True, "report": True}
    run = quick(data / "source", data / "target", test=data / "test", settings=settings)
    (tmp_path / "elsewhere").mkdir()
    moved = run.path.rename(tmp_path / "elsewhere" / run.path.name)
    shutil.rmtree(data)
    before = (moved / "report.html").read_text("utf-8")
    (moved / "report.html").unlink()
    assert da("report", moved)[0] == 0
    assert (moved / "report.html").read_text("utf-8") == before.replace(str(run.path), str(moved))
    assert "data:image/" in before


def test_the_test_labels_name_an_oracle_but_never_choose(solved, photos, tmp_path):
    options = {"method": "probe,align,tpn", "settings": {"steps": 1}}
    honest = solved(test=photos / "test", **options)
    files = sorted((photos / "test").glob("*/*"))
    # These labels make the barely trained tpn perfect.
    for number, said in enumerate(honest.candidate("tpn").predict(files)):
        label = honest.model.classes[honest.model.classes.index(said.label) - 1]
        (tmp_path / "rigged" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(files[number], tmp_path / "rigged" / label / f"{number}.png")
    rigged = solved(test=tmp_path / "rigged", **options)
    assert rigged.metrics["accuracy"] < honest.metrics["accuracy"]
    assert rigged.metrics["selection"]["scores"] == honest.metrics["selection"]["scores"]
    first, second = (run.path / "model" / "model.safetensors" for run in (honest, rigged))
    assert first.read_bytes() == second.read_bytes()


def test_agreement_favours_the_model_that_the_others_side_with():
    said = {"a": [0, 0, 1, 1], "b": [0, 0, 1, 2], "c": [2, 2, 1, 2]}
    models = {k: Predictions(torch.tensor(v)[:, None], torch.ones(4, 1)) for k, v in said.items()}
    assert Agreement().scores(models, None) == [4 / 8, 5 / 8, 3 / 8]


def test_a_new_rule_is_one_class(quick, monkeypatch):
    class Last(Rule):
        def scores(self, models, labels):
            return list(range(len(models)))

    monkeypatch.setitem(RULES, "last", Last)
    run = quick(method="tpn,dann,coral", settings={"select": "last"})
    assert (run.metrics["selection"]["rule"], run.model.info["method"]) == ("last", "coral")


def test_a_new_backbone_is_one_entry(solved, monkeypatch):
    monkeypatch.setitem(BACKBONES, "new", coarse_pixels("new", presets={"steps": 3}))
    run = solved(backbone="new", method="dann")
    assert (run.model.encoder.architecture.backbone, run.metrics["log"][-1]["step"]) == ("new", 3)


def test_a_researchers_own_methods_run_from_the_command_line(da, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    (tmp_path / "mine.py").write_text(OWN_METHODS)
    status, _, errors = da(
        *("adapt", photos / "source", photos / "target", "--out", "run", "--steps=4"),
        *("--method=mine:Trained,mine:Solved", "--set=flavour=mint"),
    )
    assert status == 0, errors
    del sys.modules["mine"]
    listed = json.loads((tmp_path / "run" / "run.json").read_text())["identity"]["candidates"]
    assert listed["mine-Trained"]["settings"]["method"] == {"flavour": "mint"}
    assert (listed["mine-Trained"]["trained"], listed["mine-Solved"]["trained"]) == (True, False)


@pytest.mark.parametrize("method", ["vada", "dirt-t"])
def test_the_embeddings_length_is_not_the_perturbations(method, quick, monkeypatch):
    configs, fit = [], Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda own, m, b: configs.append(m.config) or fit(own, m, b)
    )
    run = quick(method=method, backbone="conv6", steps=2, settings={"radius": 5})
    assert (run.model.encoder.architecture.radius, configs[0].perturbation) == (5, 0.1)


def test_a_setting_can_be_meant_for_one_method(quick):
    run = quick(method="dan,coral", settings={"coral.weight": 0.25, "lr": 0.01})
    dan, coral = (run.candidate(name).info["settings"] for name in ("dan", "coral"))
    assert (coral["weight"], coral["lr"], dan["lr"]) == (0.25, 0.01, 0.01)
    assert dan["weight"] != 0.25


def test_a_sample_is_not_taken_for_the_target(quick, monkeypatch):
    monkeypatch.setattr(fitted, "EMBEDDED", 20)
    metrics = quick(method="dann", settings={"baseline": True}).metrics
    assert metrics["data"]["target"]["images"] == 45
    assert "20 target images (a sample of the 45)" in metrics["verdict"]["text"]
