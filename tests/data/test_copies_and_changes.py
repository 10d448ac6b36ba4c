import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from da_adapt import adapt
from da_adapt.fit.features import FeatureExtractor
from da_adapt.read.inputs import Inputs
from da_data import DataError
from data.user_files import files

FROZEN = {"method": "probe", "backbone": "siglip2", "settings": {"report": False}, "quiet": True}


def scene(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    "save",
    [
        lambda picture: picture.save("test/a/copy.png"),
        lambda picture: picture.save("test/a/copy.bmp"),
        lambda picture: picture.save("test/b/copy.jpg", quality=85),
        lambda picture: picture.resize((100, 75)).save("test/a/copy.webp", quality=90),
    ],
    ids=["the same file", "converted", "compressed", "resized"],
)
@pytest.mark.parametrize("original", ["source/a/0.png", "shots/a/6.png"])
def test_a_copy_of_a_labelled_image_is_left_out_of_the_test(save, original):
    for seed in range(18):
        folder = Path(("source", "shots", "test")[seed // 6], "ab"[seed % 2])
        folder.mkdir(parents=True, exist_ok=True)
        scene(seed).save(folder / f"{seed}.png")
    save(Image.open(original))
    inputs = Inputs.load("source", None, "shots", "test")
    assert (inputs.copies, sorted(files(inputs.test))) == (1, [f"{n}.png" for n in range(12, 18)])


def test_copies_do_not_move_the_verdict_and_are_counted(shapes, capsys):
    shutil.copytree(shapes / "test", "test")
    for file in (shapes / "source").glob("*/1?.png"):
        Image.open(file).save(Path("test", file.parent.name, f"copy-{file.stem}.bmp"))
    quick = {"method": "tpn", "backbone": "lenet", "steps": 8, "settings": {"report": False}}
    clean, leaky = (
        adapt(shapes / "source", shapes / "target", out, test=test, **quick).metrics
        for out, test in (("clean", shapes / "test"), ("leaky", "test"))
    )
    assert (clean["test_copies"], leaky["test_copies"]) == (0, 30)
    assert all(clean[key] == leaky[key] for key in ("accuracy", "baseline_accuracy"))
    assert "left out 30 test images" in capsys.readouterr().err


def test_a_file_that_changes_during_a_run_leaves_nothing_in_the_cache(shapes, monkeypatch):
    shutil.copytree(shapes / "source", "source")
    file = Path("source/bar/0.png")
    before, features = file.read_bytes(), FeatureExtractor.features

    def with_a_change(*arguments):
        scene(0).save(file)
        return features(*arguments)

    monkeypatch.setenv("DA_CACHE", "used")
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractor, "features", with_a_change)
        with pytest.raises(DataError, match=r"bar/0\.png changed during the run"):
            adapt("source", None, "stopped", **FROZEN)
    file.write_bytes(before)
    later = adapt("source", None, "later", **FROZEN).model.probabilities(file)
    monkeypatch.setenv("DA_CACHE", "fresh")
    fresh = adapt("source", None, "again", **FROZEN).model.probabilities(file)
    assert later.tolist() == [pytest.approx(fresh[0].tolist(), abs=1e-5)]
