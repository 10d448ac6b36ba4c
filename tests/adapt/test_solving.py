"""What reaches a solver, and what becomes of its answer."""

import hashlib
import json
import os
import shutil
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

from da_adapt.errors import UsageError
from da_adapt.run.saved import SavedRun
from da_adapt.settings.shares import class_shares
from da_backbones import BACKBONES, DEFAULT_BACKBONE, LinearHead, weights_hash
from da_data import FeatureCache, fingerprinted, load_domain
from da_data.reading import file_digest
from da_train.solvers import SOLVERS
from drawing import draw
from stand_in_backbone import coarse_pixels

COUNTS = {"cat": 6, "Dog": 2, "owl, barn": 0}


@pytest.fixture
def problems(monkeypatch):
    """The last problem that each solver was given."""
    seen = {}

    def spying(name, kind):
        class Spy(kind):
            def solve(self, problem):
                seen[name] = problem
                return super().solve(problem)

        return Spy

    for name, kind in list(SOLVERS.items()):
        monkeypatch.setitem(SOLVERS, name, spying(name, kind))
    return seen


def change_solution(monkeypatch, **changes):
    class Changed(SOLVERS["align"]):
        def solve(self, problem):
            return replace(super().solve(problem), **changes)

    monkeypatch.setitem(SOLVERS, "align", Changed)


def test_shots_and_shares_reach_the_solver_and_the_baseline_never_sees_the_target(
    solved, photos, problems
):
    run = solved(labeled_target=photos / "shots", shares="ring=3,BAR=1")
    align, probe = problems["align"], problems["probe"]
    assert (len(align.target), align.shares.tolist()) == (45, [0.25, 0, 0.75])
    assert align.shot_labels.bincount().tolist() == probe.shot_labels.bincount().tolist() == [2] * 3
    assert (probe.target, probe.shares) == (None, None)
    assert run.metrics["baseline_method"] == "probe"


@pytest.mark.parametrize(
    ("given", "shares"),
    [
        ("source", (0.75, 0.25, 0)),
        (" Even", (1 / 3, 1 / 3, 1 / 3)),
        ("dog = 1, cat=3,", (0.75, 0.25, 0)),
        ("owl, barn=0.5,cat=0.5", (0.5, 0, 0.5)),
        ({"dog": 7}, (0, 1, 0)),
    ],
)
def test_shares_are_read_as_typed(given, shares):
    assert class_shares(given, COUNTS) == pytest.approx(shares)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("uniform", "takes source, even"),
        ("cow=1", "names 'cow'"),
        ("cat=1,CAT=2", "twice"),
        ("cat=-1", "zero or more"),
        ("cat=nan", "zero or more"),
        ("cat=0", "more than zero"),
    ],
)
def test_bad_shares_are_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        class_shares(given, COUNTS)


def test_the_teacher_learns_no_class_that_is_said_to_be_absent(quick, shapes):
    def rings(**options):
        run = quick(steps=120, **options)
        said = run.model.predict(sorted((shapes / "target" / "ring").iterdir()))
        return sum(label == "ring" for label, _ in said)

    assert rings(shares="bar=1,cross=1") < rings() == 15


def test_class_names_are_read_once(solved, problems, monkeypatch, tmp_path):
    monkeypatch.setenv("DA_CACHE", str(tmp_path / "cache"))
    calls = []

    def embed_names(weights, names):
        calls.append(tuple(names))
        return torch.eye(len(names), 64)

    reading = coarse_pixels(DEFAULT_BACKBONE, embed_names=embed_names)
    monkeypatch.setitem(BACKBONES, DEFAULT_BACKBONE, reading)
    solved(), solved()
    assert calls == [("bar", "cross", "ring")]
    assert torch.equal(problems["align"].names, torch.eye(3, 64))


def test_doubts_come_first_and_are_kept(da, photos, tmp_path, monkeypatch):
    doubts = {"shares": "The <shares> are unclear."}
    change_solution(monkeypatch, doubts=doubts)
    printed = da("adapt", photos / "source", photos / "target", "--out", tmp_path)[1]
    assert printed.splitlines()[0] == doubts["shares"]
    assert json.loads((tmp_path / "metrics.json").read_text())["doubts"] == doubts
    report = (tmp_path / "report.html").read_text("utf-8")
    assert report.index("The &lt;shares&gt; are unclear.") < report.index('id="verdict"')


def test_the_baseline_never_takes_the_solvers_place(solved, monkeypatch):
    collapsed = LinearHead(64, 3).requires_grad_(False)
    collapsed.bias[0] = 1e3
    change_solution(monkeypatch, head=collapsed)
    run = solved()
    assert run.metrics["signals"]["effective_classes"] == 1
    assert not run.metrics["handed_over_baseline"]
    assert run.model.head.bias[0] == 1e3


def test_one_image_alone_gets_the_confidence_that_it_had_in_the_run(solved, photos):
    run = solved(precision="fp32")
    target = fingerprinted(load_domain(photos / "target", labelled=False))
    saved = SavedRun.load(run.path).candidates["auto"].outputs.predictions["target"]
    alone = [run.model.predict(target.image(i), "fp32")[0] for i in range(len(target))]
    assert [label for label, _ in alone] == [run.model.classes[i] for i in saved.labels]
    assert [sure for _, sure in alone] == pytest.approx(saved.confidence.tolist(), abs=1e-4)


def test_an_object_at_the_pictures_edge_is_seen(solved, tiny_resnet, tmp_path):
    random = np.random.default_rng(0)
    for role in ("source", "target"):
        for name, colour in {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}.items():
            (tmp_path / role / name).mkdir(parents=True)
            for number in range(10):
                picture = draw("ring", random, size=96).resize((288, 96)).convert("RGB")
                picture.paste(Image.new("RGB", (80, 96), colour))
                picture.save(tmp_path / role / name / f"{number}.png")
    data = (tmp_path / "source", tmp_path / "target")
    assert solved(*data, test=data[1], backbone=tiny_resnet).metrics["accuracy"] == 1


def test_features_that_version_0_1_cached_are_never_read(solved, extracted, photos, tiny_resnet):
    """On several GPUs it cached wrong ones. This is its key, with each value it could have."""
    encoder = solved(backbone=tiny_resnet).model.encoder
    digests = [file_digest(str(file)) for file in photos.glob("*/**/*.*")]
    computed, libraries = len(extracted), [version(p) for p in ("pillow", "timm", "torch")]
    shutil.rmtree(os.environ["DA_CACHE"])
    pixels = asdict(encoder.preprocessing)
    del pixels["value_range"]
    for crop, bfloat16, device in product((None, 0.95), (False, True), ("cpu", "cuda")):
        network = encoder.architecture.backbone, False, pixels | {"crop": crop}
        key = *network, weights_hash(encoder.features), bfloat16, device, 1, libraries
        cache = FeatureCache(hashlib.sha256(repr(key).encode()).hexdigest()[:32])
        cache.put(dict.fromkeys(digests, np.zeros(encoder.embedding.features, np.float32)))
    solved(backbone=tiny_resnet)
    assert len(extracted) == 2 * computed > 0
