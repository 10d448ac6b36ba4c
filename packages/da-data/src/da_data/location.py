"""What a user may type for a domain: a path, a benchmark's name or a Hub id, with options."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from da_data.errors import DataError
from da_data.files import IMAGE_SUFFIXES, TABLE_SUFFIXES
from da_data.names import domain_key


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
    folder: str | None = None
    alike: str | None = None
    range: str | None = None
    unsplit: bool = False
    """Not an option: a benchmark that has no splits, though the Hub calls it `train`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `PATH?key=value&key=value`. An existing path is taken whole."""
        path, mark, query = text.rpartition("?")
        if not mark or os.path.exists(text):  # noqa: PTH110 - Path raises on over-long names.
            return cls(text, text)
        options: dict[str, str] = {}
        for key, _, value in (option.partition("=") for option in query.split("&")):
            if key not in OPTIONS:
                raise DataError(f"{text}: unknown option {key!r}; use {', '.join(OPTIONS)}")
            if key in options or not value:
                raise DataError(f"{text}: give {key} one value, as in ?{key}=VALUE")
            options[key] = value
        if "?" in path and not os.path.exists(path):  # noqa: PTH110
            raise DataError(f"{text} was not found; join several options with &, not ?")
        if options.get("alike", "keep") not in ("keep", "merge"):
            raise DataError(f"{text}: use alike=keep or alike=merge")
        return replace(cls(text, path), **options)  # type: ignore[arg-type]

    def value_range(self) -> tuple[float, float] | None:
        if self.range is None:
            return None
        with suppress(ValueError):
            low, high = map(float, self.range.replace("−", "-").split(".."))
            if -math.inf < low < high < math.inf:
                return low, high
        raise DataError(f"{self.name}: give the values of black and white, as in range=0..4095")


OPTIONS = tuple(field.name for field in fields(Location))[2:-1]

_ON_HUB = {
    "mnist": Location("", "ylecun/mnist"),
    "usps": Location("", "flwrlabs/usps"),
    "svhn": Location("", "ufldl-stanford/svhn", config="cropped_digits"),
    "mnistm": Location("", "Mike0307/MNIST-M"),
    "pacs": Location("", "flwrlabs/pacs", unsplit=True),
    "office-home": Location("", "flwrlabs/office-home", unsplit=True),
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


def with_option(name: str, option: str) -> str:
    """What to type for the data called `name` with `option`, such as `split=test`."""
    path, _, query = name.partition("?")
    key = option.partition("=")[0]
    others = [given for given in query.split("&") if given and given.partition("=")[0] != key]
    return f'"{path}?{"&".join([*others, option])}"'


def is_benchmark(location: Location) -> bool:
    benchmark, _, domain = location.path.partition("/")
    return _is_domain(benchmark, domain) if benchmark in _DOMAINS else location.path in _ON_HUB


def hub_id(public_name: str) -> str | None:
    """Where the Hub keeps a benchmark or data set. `office31/dslr` only looks like an id."""
    first = public_name.partition("/")[0]
    if first in _DOMAINS or public_name in _ON_HUB:
        return _ON_HUB[first].path if first in _ON_HUB else None
    return public_name


def resolve(location: Location) -> tuple[Location, bool]:
    """Find a name as a path, then under DA_DATA, then on the Hub. Says whether it is local."""
    if not location.path:
        raise DataError("the path of the data is empty")
    root = os.environ.get("DA_DATA")
    candidates = [Path(location.path).expanduser()]
    if root and location.path not in _DOMAINS:  # That would be all of its domains at once.
        candidates.append(Path(root, location.path))
    for candidate in candidates:
        if candidate.exists():
            return replace(location, path=str(candidate)), True
    owner, _, name = location.path.partition("/")
    if owner in _DOMAINS:
        if name and location.domain and domain_key(name) != domain_key(location.domain):
            raise DataError(f"{location.name} names two domains; leave out domain=")
        return _resolve_domain(replace(location, path=owner, domain=name or location.domain), root)
    if location.path in _ON_HUB:
        return _on_hub(location), False
    like_a_hub_id = owner and name and "/" not in name and not owner.startswith((".", "~"))
    like_a_file = Path(name).suffix.lower() in TABLE_SUFFIXES | IMAGE_SUFFIXES
    if not like_a_hub_id or like_a_file or Path(owner).is_dir():
        raise DataError(f"no such file, folder or benchmark: {location.path}")
    return location, False


def _resolve_domain(location: Location, root: str | None) -> tuple[Location, bool]:
    benchmark, domain = location.path, location.domain or ""
    if not _is_domain(benchmark, domain):
        names = ", ".join(f"{benchmark}/{name}" for name in _DOMAINS[benchmark])
        raise DataError(f"{location.name} was not found; choose a domain of {benchmark}: {names}")
    if root and (copy := Path(root, benchmark)).is_dir():
        for folder in copy.iterdir():
            if domain_key(folder.name) == domain_key(domain):
                return replace(location, path=str(folder), domain=None), True
        if benchmark in _ON_HUB and any(copy.glob("**/*.parquet")):
            return replace(_on_hub(location), path=str(copy)), True
    if benchmark not in _ON_HUB:
        raise DataError(
            f"{location.name} was not found. {benchmark} is not on the Hub: unpack the official "
            f"archive to $DA_DATA/{benchmark}, or pass a domain's folder"
        )
    return _on_hub(location), False


def _is_domain(benchmark: str, domain: str) -> bool:
    return domain_key(domain) in map(domain_key, _DOMAINS[benchmark])


def _on_hub(location: Location) -> Location:
    given = {key: value for key, value in vars(location).items() if value and key != "path"}
    return replace(_ON_HUB[location.path], **given)
