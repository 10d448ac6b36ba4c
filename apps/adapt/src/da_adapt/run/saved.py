"""A run as every stage after fitting sees it: from its folder, without the data."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from da_adapt.errors import UsageError
from da_adapt.run.candidate import EMBEDDED, Candidate, read_tensors
from da_adapt.run.folder import IMAGES, METRICS, RECORD, read_json, write_json
from da_adapt.run.labels import Answers, NoClass
from da_adapt.run.pictures import Pictures
from da_backbones import tensor_bytes, write_atomically
from da_data import Domain


@dataclass(frozen=True)
class SavedRun:
    path: Path
    record: dict[str, Any]
    """The content of `run.json`."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(path, read_json(path / RECORD))

    @property
    def classes(self) -> tuple[str, ...]:
        """The source's, then any that the labels of `da label` have added."""
        return self.classes_of(self.taught) if self.taught else tuple(self.record["classes"])

    @cached_property
    def no_class(self) -> NoClass:
        return NoClass.beside(self.record["classes"])

    @property
    def seed(self) -> int:
        return int(next(iter(self.candidates.values())).settings["computation"]["seed"])

    def classes_of(self, candidate: Candidate) -> tuple[str, ...]:
        added = candidate.notes["new_classes"] if candidate.taught_from else ()
        return (*self.record["classes"], *added)

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        """In the order of fitting: each baseline, then those that are compared with it.

        Those that `da label` made come last.
        """
        listed = self.record["identity"]["candidates"] | self.record.get("taught", {})
        return {name: Candidate(self.path, name, **entry) for name, entry in listed.items()}

    @property
    def taught(self) -> Candidate | None:
        """The candidate that was fitted to the present labels of `da label`."""
        return self.candidates.get(self.record.get("latest_taught", ""))

    @cached_property
    def taught_images(self) -> set[str]:
        """The ids of those whose label any candidate was given."""
        taught = (one for one in self.candidates.values() if one.taught_from)
        return {image for one in taught for image in one.notes["answers"]}

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures.load(self.path)

    def taught_from(self, base: Candidate, labels: int) -> Candidate:
        """The entry for a model that `da label` is about to make."""
        first = base
        while first.taught_from:
            first = self.candidates[first.taught_from]
        names = (f"{first.name}+{labels}" + f"-{n}" * (n > 1) for n in count(1))
        name = next(name for name in names if name not in self.candidates)
        baseline = base.baseline or base.name
        return replace(base, name=name, asked=False, baseline=baseline, taught_from=base.name)

    def add_taught(self, candidate: Candidate | None) -> None:
        """Make a saved candidate the latest, or go back to having none."""
        taught = dict(self.record.get("taught", {}))
        if candidate:
            taught[candidate.name] = {
                k: v for k, v in asdict(candidate).items() if k not in ("run", "name")
            }
        latest = {"taught": taught, "latest_taught": candidate.name if candidate else ""}
        write_json(self.path / RECORD, self.record | latest)

    def of_a_class(self, answers: Answers) -> Tensor:
        """Flags the target images that have embeddings, but for those said to show no class."""
        ids = self.ids("target")[:EMBEDDED]
        return torch.tensor([answers.get(image) != self.no_class.none for image in ids])

    def shares_given(self, answers: Answers) -> tuple[float, ...] | None:
        """The user's `--shares`, unless a label shows a class that they leave out."""
        if not (shares := self.record["identity"]["shares"]):
            return None
        present = {
            name for name, share in zip(self.record["classes"], shares, strict=True) if share
        }
        return tuple(shares) if set(answers.values()) <= {*present, *self.no_class} else None

    @property
    def shot_answers(self) -> Answers:
        """The class of each labelled target image that the run was given."""
        labels = [] if (found := self.labels("shots")) is None else found.tolist()
        return dict(zip(self.ids("shots"), (self.classes[x] for x in labels), strict=True))

    def source_words(self) -> list[str]:
        """The options that name any further sources."""
        return [
            x for source in self.record.get("further_sources", ()) for x in ("--source", source)
        ]

    def size(self, role: str) -> int:
        """The number of images in a role, which is zero if the run had none."""
        return int(self.record["data"].get(role, {}).get("images", 0))

    def labels(self, role: str) -> Tensor | None:
        return self._images.get(f"{role}:labels")

    def ids(self, role: str) -> list[str]:
        """The hash of each image's file, in hexadecimal."""
        digests = self._images[f"{role}:digests"].numpy() if self.size(role) else ()
        return [row.tobytes().hex() for row in digests]

    def keep_images(self, domains: Iterable[tuple[str, Domain]]) -> None:
        """Store each image's hash and label, if they are not there yet."""
        if (self.path / IMAGES).exists():
            return
        tensors = {}
        for role, domain in domains:
            joined = torch.frombuffer(bytearray(b"".join(domain.digests)), dtype=torch.uint8)
            tensors[f"{role}:digests"] = joined.view(len(domain), -1)
            if domain.labels is not None:
                tensors[f"{role}:labels"] = torch.from_numpy(domain.labels)
        write_atomically(self.path / IMAGES, tensor_bytes(tensors))

    @cached_property
    def _images(self) -> dict[str, Tensor]:
        return read_tensors(self.path / IMAGES)


def finished_metrics(path: Path) -> dict[str, Any]:
    """The content of `metrics.json`, in any format. It is written once the models are."""
    if not (metrics := read_json(path / METRICS)):
        started = (path / RECORD).exists()
        remedy = "repeat its command with --resume" if started else "give the --out of `da adapt`"
        raise UsageError(f"{path} holds no finished run; {remedy}")
    return metrics
