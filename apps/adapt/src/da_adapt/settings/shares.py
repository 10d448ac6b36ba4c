"""`--shares`: how common each class is in the target, where the user knows."""

import re
from collections.abc import Mapping

from da_adapt.errors import UsageError
from da_adapt.settings.parsing import convert
from da_data import match_classes, some

type Shares = str | Mapping[str, float]


def class_shares(shares: Shares, source_counts: Mapping[str, int]) -> tuple[float, ...]:
    """A share for each of the source's classes, in their order. They sum to 1."""
    if isinstance(shares, str):
        named = {"source": source_counts, "even": dict.fromkeys(source_counts, 1)}
        word = shares.strip().lower()
        pairs = list(named[word].items()) if word in named else _pairs(shares)
    else:
        pairs = list(shares.items())
    classes, weights = list(source_counts), dict[int, float]()
    positions = match_classes((str(name) for name, _ in pairs), classes)
    for name, weight in pairs:
        if (position := positions.get(str(name))) is None:
            raise UsageError(f"--shares names {name!r}, but the classes are {some(classes)}")
        if position in weights:
            raise UsageError(f"--shares names {name!r} twice")
        weights[position] = convert(f"the share of {name!r}", weight, float)
    if not (total := sum(weights.values())):
        raise UsageError("--shares must give some class more than zero")
    return tuple(weights.get(position, 0) / total for position in range(len(classes)))


def _pairs(text: str) -> list[tuple[str, float]]:
    # A name may hold a comma or an equals sign, so a pair ends at the comma after its number.
    pair = r"\s*(.+?)\s*=([^=,]*)(?:,|$)"
    if not re.fullmatch(f"(?>{pair})+", text):
        raise UsageError(f"--shares takes source, even, or a list like cat=3,dog=1; not {text!r}")
    return re.findall(pair, text)
