"""The data of each benchmark task. Samples and shots are drawn again for each seed."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from da_data import DataError, Domain, draw_shots, fingerprinted, load_domain, sample, shared_images

DIGITS = {"M": "mnist", "U": "usps", "S": "svhn-subset", "MM": "mnistm-subset"}
OFFICE = {"A": "office31/amazon", "D": "office31/dslr", "W": "office31/webcam"}
PACS = {"photo": "pacs-subset/photo", "sketch": "pacs-subset/sketch"}
BACKBONES = {"DINOv2-S": "vit_small_patch14_dinov2.lvd142m", "ResNet-50": "resnet50.tv_in1k"}
VISDA_TASK = "renders→photos"
OFFICE_TASKS = ("A→W", "D→W", "W→D", "A→D", "D→A", "W→A")
DIGIT_TASKS = ("M→MM", "M→U", "U→M", "M→S", "S→M")


@dataclass(frozen=True)
class Split:
    source: Domain
    target: Domain | None
    test: Domain
    shots: Domain | None = None

    def test_without_shots(self) -> Domain:
        """The same test set for every method of a table, whether or not it uses the shots."""
        shared = shared_images(self.test, self.shots) if self.shots else []
        return self.test.skip(dict.fromkeys(shared, "drawn as a shot"))


@dataclass(frozen=True)
class Catalogue:
    """Finds the benchmarks' domains by their short names."""

    root: Path | None = None
    """A benchmark's folder, or one that holds it. Without it, names resolve as for `da adapt`."""
    full: bool = False
    """Whole data sets in place of the subsets."""

    def __call__(self, short: str, split: str = "train") -> Domain:
        name = (DIGITS | OFFICE | PACS).get(short, short)
        name = name.replace("-subset", "") if self.full else name
        if self.root is None:
            return _load(name, split)
        nested = self.root / name
        path = nested if nested.exists() else self.root / nested.name
        return replace(_load(str(path), split), public_name=name)


@cache
def _load(name: str, split: str) -> Domain:
    try:
        return fingerprinted(load_domain(name, split=split))
    except DataError as error:
        if "-subset" not in name:
            raise
        raise DataError(f"{error}. Add --full to use the whole data set from the Hub") from error


def digits(
    find: Catalogue, seed: int, task: str, shots: int = 0, sizes: dict[str, int] | None = None
) -> Split:
    """Training splits, cut to `sizes` where it names a domain, and the target's test split."""
    names = task.split("→")
    source, target = (
        sample(find(name), sizes[name], seed) if sizes and name in sizes else find(name)
        for name in names
    )
    drawn = draw_shots(target, shots, seed) if shots else None
    return Split(source, target, find(names[1], "test"), drawn)


def photos(
    find: Catalogue, seed: int, task: str, shots: int = 0, few_sources: bool = False
) -> Split:
    """These have no test split: the target is the test set, less the shots."""
    names = task.split("→")
    source, target = map(find, names)
    if few_sources:
        source = draw_shots(source, 20 if names[0] == "A" else 8, seed)
    return Split(source, target, target, draw_shots(target, shots, seed) if shots else None)


def visda(find: Catalogue, seed: int, shots: int = 0) -> Split:
    source, target = find("visda2017/train"), find("visda2017/validation")
    return Split(source, target, target, draw_shots(target, shots, seed) if shots else None)
