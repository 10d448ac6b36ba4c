from itertools import count

import pytest

from da_adapt import adapt
from da_adapt.fit.features import FeatureExtractor
from da_backbones import BACKBONES, DEFAULT_BACKBONE, Backbone, ModelError, Preprocessing
from stand_in_backbone import coarse_pixels


@pytest.fixture
def quick(shapes, tmp_path):
    """`adapt` on the drawn shapes, for a few steps, in a new folder each time."""
    numbers = count()

    def run(source=shapes / "source", target=shapes / "target", out=None, settings=(), **options):
        options = {"steps": 8, "batch_size": 12, "quiet": True} | options
        settings = {"baseline": False, "report": False, **dict(settings)}
        out = out or tmp_path / f"run-{next(numbers)}"
        return adapt(source, target, out, settings=settings, **options)

    return run


@pytest.fixture
def solved(quick, photos):
    """The same on large images and with no setting of training, so that `auto` is a solver."""

    def run(source=photos / "source", target=photos / "target", settings=(), **options):
        settings = {"baseline": True, **dict(settings)}
        return quick(source, target, settings=settings, steps=None, batch_size=None, **options)

    return run


@pytest.fixture
def extracted(monkeypatch, tmp_path):
    """With an empty cache: the backbone's name for each image whose features are computed."""
    monkeypatch.setenv("DA_CACHE", str(tmp_path / "cache"))
    names, compute = [], FeatureExtractor._compute

    def counting(extractor, domain, bar):
        names.extend([extractor.encoder.architecture.backbone] * len(domain))
        return compute(extractor, domain, bar)

    monkeypatch.setattr(FeatureExtractor, "_compute", counting)
    return names


@pytest.fixture
def default_is_out_of_reach(monkeypatch):
    def build(pixels, weights):
        raise ModelError("no network")

    weights = coarse_pixels(DEFAULT_BACKBONE).weights
    entry = Backbone(DEFAULT_BACKBONE, Preprocessing(32), build, weights)
    monkeypatch.setitem(BACKBONES, DEFAULT_BACKBONE, entry)
