"""One reading of one domain: what was asked for, and an account of what was understood."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from da_data.domain import Domain, Skipped
from da_data.errors import DataError
from da_data.location import Location, with_option
from da_data.names import alike_names, class_key, some, tidy
from da_data.splits import matching, other_words, role_of

NO_LABEL = "has no label"
UNLABELLED = re.compile(r"_?unlabell?ed", re.IGNORECASE)


@dataclass
class Query:
    location: Location
    labelled: bool
    usual_split: str
    """Taken where the data has several splits and the user names none."""
    rules: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    applied: set[str] = field(default_factory=set)
    """The options that have had their effect. Any other that was given is an error."""
    chose: bool = False
    """Whether there was a split or a domain to choose."""

    @property
    def name(self) -> str:
        return self.location.name

    def part(self) -> Query:
        """For one of several tables, each of which takes the options that are still pending."""
        return Query(self.location, self.labelled, self.usual_split, applied=set(self.applied))

    def option(self, key: str) -> str | None:
        """An option's value, for a caller that will apply it."""
        self.applied.add(key)
        value: str | None = getattr(self.location, key)
        return value

    def pending(self, key: str) -> str | None:
        """An option's value, unless it has been applied."""
        return None if key in self.applied else getattr(self.location, key)

    def words(self, option: str) -> str:
        return with_option(self.name, option)

    def note(self, rule: str) -> None:
        if rule not in self.rules:
            self.rules.append(rule)

    def choose_splits(
        self, counts: Mapping[str, int | None], where: str, lone: bool = True
    ) -> set[str]:
        """Those to read, of the splits that `where` holds with so many images each, if known.

        With `lone`, a single split is taken whatever its name.
        """
        given, self.chose = self.option("split"), True
        if given == "all" or (given is None and lone and len(counts) == 1):
            chosen = set(counts)
        else:
            asked = given or self.usual_split
            wanted = [asked] if asked in counts else asked.split("+")
            chosen = {name for one in wanted for name in self._split(one, list(counts), where)}
        listed = [name if n is None else f"{name} ({n:,})" for name, n in counts.items()][:12]
        self.note(f"splits by {where}: {', '.join(listed)}; using {', '.join(sorted(chosen))}")
        return chosen

    def accept_own_split(self, *names: str) -> None:
        """`test.csv?split=test` asks for what the data is already."""
        if (given := self.pending("split")) and (given == "all" or matching(given, names)):
            self.applied.add("split")

    def domain(
        self,
        store: Sequence[str | bytes],
        labels: Sequence[str] | None = None,
        numbers: Mapping[str, str] | None = None,
    ) -> Domain:
        if labels is not None:
            labels = self._spelled(labels, declared=bool(numbers))
        domain = Domain.of(self.name, store, labels, numbers, self.skipped)
        return replace(domain, rules=tuple(self.rules))

    def _split(self, wanted: str, names: list[str], where: str) -> list[str]:
        found = matching(wanted, names)
        if len(set(map(class_key, found))) == 1:
            return found
        held_out = [name for name in names if role_of(name) != "train"] if wanted == "test" else []
        example = self.words(f"split={(found or held_out or names)[0]}")
        raise DataError(
            f"{self.name} has {'more than one' if found else 'no'} {wanted} split: by {where}, it "
            f"holds the splits {', '.join(names[:12])}. Choose as in {example}, "
            f"or take them all with {self.words('split=all')}"
        )

    def _spelled(self, labels: Sequence[str], declared: bool) -> Sequence[str]:
        """Settle whether names such as Cat and cat, or 007 and 7, are one class."""
        groups, choice = alike_names(labels), self.option("alike")
        if not groups:
            return labels
        pairs = some([" / ".join(group) for group in groups])
        # Letters of an alphabet, and names that a data set declares, are meant as they stand.
        letters = all(len(name) == 1 and name.isalpha() for group in groups for name in group)
        if choice is None and not (declared or letters):
            raise DataError(
                f"{self.name} has class names that are nearly the same: {pairs}. "
                f"Make each pair one class with {self.words('alike=merge')}, "
                f"or two with {self.words('alike=keep')}"
            )
        if choice != "merge":
            self.note(f"kept as separate classes: {pairs}")
            return labels
        self.note(f"merged into one class each: {pairs}")
        first = {name: group[0] for group in groups for name in group}
        merged = {label: first.get(tidy(label), label) for label in set(labels)}
        return [merged[label] for label in labels]


def own_names(path: Path) -> list[str]:
    """The name of a file or folder, and that of the folder above if it says no more than `test`."""
    name, above = path.absolute().stem, path.absolute().parent.name
    return [name] if other_words(above) else [name, above]
