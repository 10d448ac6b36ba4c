"""Auditing a run of format 1, which kept only images on which its two models disagree."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from da_adapt.errors import UsageError
from da_adapt.judge.audit import Said, Sample
from da_adapt.labelling.audit import Audit
from da_adapt.run.folder import METRICS, write_json
from da_adapt.run.labels import NoClass
from da_adapt.run.pictures import Pictures
from da_adapt.run.saved import finished_metrics

_ARCHIVE = "audit/candidates.zip"


class FirstFormatAudit(Audit):
    """It compares the models. Their accuracy would take images on which they agree, too."""

    def __init__(self, path: Path):
        if not (path / _ARCHIVE).exists():
            raise UsageError(f"{path} has nothing to audit: there is no {_ARCHIVE}")
        empty = Pictures(path / _ARCHIVE, {}, [])
        kept = json.loads(empty.member("candidates.json"))
        classes, (_, compared, differing) = kept["classes"], kept["population"]
        copies = {Path(name).stem: name for name, _, _ in kept["images"]}
        said = [Said(0, classes[after], classes[before]) for _, after, before in kept["images"]]
        images = dict(zip(copies, said, strict=True))
        sample = Sample(images, [differing], [differing], compared, NoClass.beside(classes))
        examples = [[picture] * bool(picture) for picture in kept["examples"]]
        super().__init__(path, classes, replace(empty, copies=copies, examples=examples), sample)
        self.labels.most_judged = len(images)  # That release may have asked about them all.
        self._arguments = kept["arguments"]

    def _store(self, found: dict[str, Any] | None) -> tuple[dict[str, Any], list[str]]:
        metrics = {k: v for k, v in finished_metrics(self.path).items() if k != "audit"}
        metrics |= {"audit": found} if found else {}
        write_json(self.path / METRICS, metrics)
        return metrics, []

    def _recipe(self) -> tuple[dict[str, str | None], list[str], dict[str, str]]:
        settings = finished_metrics(self.path)["settings"]
        options = [word for key in ("method", "backbone") for word in (f"--{key}", settings[key])]
        return self._arguments, options, {}
