"""What a user may type for a domain: a path, a benchmark's name or a Hub id, with options."""

import os
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from da_data.errors import DataError


@dataclass(frozen=True)
class Location:
    name: str
    path: str
    """A local path or a Hub id."""
    config: str | None = None
    revision: str | None = None
    split: str | None = None
    image: str | None = None
    label: str | None = None
    domain: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `PATH?key=value&key=value`. An existing path is taken whole."""
        path, mark, query = text.rpartition("?")
        if not mark or os.path.exists(text):  # noqa: PTH110 - Path raises on over-long names.
            return cls(text, text)
        options = dict(option.partition("=")[::2] for option in query.split("&"))
        known = [field.name for field in fields(cls)][2:]
        if unknown := options.keys() - set(known):
            raise DataError(f"{text}: unknown option {min(unknown)!r}; use {', '.join(known)}")
        return cls(text, path, **options)


_ON_HUB = {
    "mnist": Location("", "ylecun/mnist"),
    "usps": Location("", "flwrlabs/usps"),
    "svhn": Location("", "ufldl-stanford/svhn", config="cropped_digits"),
    "mnistm": Location("", "Mike0307/MNIST-M"),
    "pacs": Location("", "flwrlabs/pacs", split="train"),
    "office-home": Location("", "flwrlabs/office-home", split="train"),
    "domainnet": Location(
        "", "wltjr1007/DomainNet", revision="ee20570ae7a29c51571e55a9a17983f7625295d6"
    ),
}
_DOMAINS = {
    "office31": ("amazon", "dslr", "webcam"),
    "visda2017": ("train", "validation", "test"),
    "pacs": ("art_painting", "cartoon", "photo", "sketch"),
    "office-home": ("art", "clipart", "product", "real-world"),
    "domainnet": ("clipart", "infograph", "painting", "quickdraw", "real", "sketch"),
}


def is_benchmark(location: Location) -> bool:
    benchmark, _, domain = location.path.partition("/")
    return domain in _DOMAINS[benchmark] if benchmark in _DOMAINS else location.path in _ON_HUB


def resolve(location: Location) -> tuple[Location, bool]:
    """Find a name as a path, then under DA_DATA, then on the Hub. Says whether it is local."""
    if not location.path:
        raise DataError("the path of the data is empty")
    root = os.environ.get("DA_DATA")
    benchmark, _, domain = location.path.partition("/")
    if benchmark in _DOMAINS and not domain and not Path(benchmark).exists():
        domain = location.domain or ""
        if not domain:
            names = ", ".join(f"{benchmark}/{name}" for name in _DOMAINS[benchmark])
            raise DataError(f"{benchmark} has several domains; choose one: {names}")
    candidates = [Path(location.path).expanduser()]
    if root:
        candidates.append(Path(root, location.path))
        if benchmark in _DOMAINS and Path(root, benchmark).is_dir():
            # The archives spell their folders in their own ways, such as `Real World`.
            folders = Path(root, benchmark).iterdir()
            candidates += [f for f in folders if f.name.lower().replace(" ", "-") == domain]
    for candidate in candidates:
        if candidate.exists():
            return replace(location, path=str(candidate)), True
    if benchmark in _ON_HUB and (benchmark in _DOMAINS or not domain):
        if root and any(Path(root, benchmark).glob("**/*.parquet")):
            return replace(location, path=str(Path(root, benchmark)), domain=domain), True
        given = {key: value for key, value in vars(location).items() if value and key != "path"}
        return replace(_ON_HUB[benchmark], **{"domain": domain} | given), False
    if benchmark in _DOMAINS:
        raise DataError(
            f"{location.path} was not found. {benchmark} is not on the Hub: unpack the official "
            f"archive to $DA_DATA/{benchmark}, or pass a domain's folder"
        )
    owner, _, repository = location.path.partition("/")
    like_a_hub_id = (
        owner and repository and "/" not in repository and not owner.startswith((".", "~"))
    )
    if not like_a_hub_id or Path(owner).is_dir() or Path(repository).suffix in _FILE_SUFFIXES:
        raise DataError(f"no such file, folder or benchmark: {location.path}")
    return location, False


_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
