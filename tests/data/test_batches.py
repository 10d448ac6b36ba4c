import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

from da_data import Augmentation, Batches, Domain, TensorPool, draw_shots

EVERYTHING = Augmentation(
    *(0.3, 0.2, 0.2, 0.2, 0.2, 0.1, 0.1),
    flip=True,
    blur=0.05,
    full_range=True,
    gamma=0.5,
    cutout=0.3,
    colour=0.5,
    invert=0.5,
    lighting=0.2,
    noise=0.1,
)
VIEWS = ("source", "shots", "target", "target_strong")
IMAGES = torch.randint(256, (60, 3, 12, 12), generator=torch.Generator().manual_seed(0)).byte()


def batches(source_labels=None, shot_labels=(0, 0, 2), size=12, targets=25, **options):
    labels = {
        "source": np.array(source_labels or [0] * 50 + [1] * 9 + [2]),
        "shots": np.array(shot_labels),
    }
    counts = {"source": 60, "shots": len(shot_labels), "target": targets}
    pools = {name: TensorPool(torch.arange(count)[:, None]) for name, count in counts.items()}
    if "augment" in options:
        pools = {name: TensorPool(IMAGES[:count]) for name, count in counts.items()}
    return Batches(pools, labels, size, **options)


def test_a_batch_depends_on_the_seed_and_the_step_alone():
    def at(steps, seed=0, views=VIEWS):
        return list(batches(seed=seed, augment=dict.fromkeys(VIEWS, EVERYTHING))(steps, views))[-1]

    assert_close(at(range(8)), at(range(7, 8)), rtol=0, atol=0)
    assert torch.equal(at(range(8))["target"], at(range(8), views=["target"])["target"])
    for other in (at(range(7)), at(range(8), seed=1)):
        assert not any(torch.equal(at(range(8))[view], other[view]) for view in VIEWS)


def test_a_process_gets_its_rows_of_the_same_batch():
    augment, share = dict.fromkeys(VIEWS, EVERYTHING), torch.arange(4, 8)
    *_, whole = batches(augment=augment)(range(3), VIEWS)
    *_, part = batches(augment=augment, share=share)(range(3), VIEWS)
    assert_close(part, whole | {view: whole[view][share] for view in VIEWS})


def test_source_batches_are_balanced_and_keep_their_labels():
    stream = batches()
    for batch in stream(range(5), ["source"]):
        assert batch["source_labels"].bincount().tolist() == [4, 4, 4]
        rows = batch["source"].flatten().long()
        assert stream.labels["source"][rows].tolist() == batch["source_labels"].tolist()


def test_each_shot_has_partners_when_classes_outnumber_the_batch():
    stream = batches(list(range(60)), shot_labels=(3, 3, 17, 59), size=8)
    for batch in stream(range(30), ["source", "shots"]):
        same = batch["shot_labels"][:, None] == batch["source_labels"]
        assert same.any(1).all()
        assert (~same).any(1).all()


@pytest.mark.parametrize("targets", [3, 18, 36])
def test_every_target_is_seen_equally_often(targets):
    seen = torch.cat([batch["target"] for batch in batches(targets=targets)(range(3), ["target"])])
    assert seen.flatten().long().bincount().tolist() == [36 // targets] * targets


def test_the_two_target_views_show_the_same_images():
    augment = {"target_strong": lambda images, uniform: 1 - images / 255}
    (batch,) = batches(augment=augment)(range(1), ["target", "target_strong"])
    assert_close(batch["target_strong"], 1 - batch["target"])


def test_shots_are_seeded_nested_and_limited_by_the_class():
    domain = Domain.of("d", [b""] * 23, ["a"] * 20 + ["b"] * 3)
    few, many = (draw_shots(domain, count, seed=1) for count in (2, 5))
    assert many.counts() == {"a": 5, "b": 3}
    assert set(few.rows) < set(many.rows)
    assert set(many.rows) != set(draw_shots(domain, 5, seed=2).rows)


def at_full_strength(augmentation, draw=1.0):
    return augmentation(IMAGES, lambda *shape: torch.full((len(IMAGES), *shape), draw)).numpy()


def test_warps_and_blur_match_scipy():
    plain = IMAGES.numpy() / 255
    shifted = ndimage.shift(plain, (0, 0, -1.5, -1.5), order=1, mode="nearest")
    assert at_full_strength(Augmentation(shift=0.25)) == pytest.approx(shifted, abs=1e-5)
    turned = ndimage.rotate(plain, np.degrees(0.3), (3, 2), False, order=1, mode="nearest")
    assert at_full_strength(Augmentation(rotate=0.3)) == pytest.approx(turned, abs=1e-5)
    inner = np.s_[..., 4:-4, 4:-4]
    blurred = ndimage.gaussian_filter(plain, (0, 0, 1, 1))[inner]
    assert at_full_strength(Augmentation(blur=1 / 12))[inner] == pytest.approx(blurred, abs=1e-4)


def test_flips_and_negatives_are_exact():
    plain = IMAGES.numpy() / 255
    assert at_full_strength(Augmentation()) == pytest.approx(plain)
    flipped = at_full_strength(Augmentation(flip=True), 0.0)
    assert flipped == pytest.approx(plain[..., ::-1], abs=1e-5)
    assert at_full_strength(Augmentation(invert=1), 0.5) == pytest.approx(1 - plain, abs=1e-5)


def test_a_blank_image_stays_finite_and_in_range():
    blank = torch.zeros_like(IMAGES)
    changed = EVERYTHING(blank, lambda *shape: torch.rand(len(blank), *shape))
    assert 0 <= changed.min() <= changed.max() <= 1
