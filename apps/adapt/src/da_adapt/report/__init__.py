"""`report.html`: the verdict and its evidence, in one file that needs no script and no network."""

from pathlib import Path

from da_adapt.errors import UsageError
from da_adapt.judge.outcome import Outcome
from da_adapt.judge.table import candidate_table, selection_text
from da_adapt.pages import render
from da_adapt.report import curves, galleries, glance, maps, summary, tables
from da_adapt.report.paths import without_folders
from da_backbones import write_atomically

REPORT = "report.html"


def write_report(run: Path) -> Path:
    """From the folder of a finished run, and nothing else."""
    outcome = Outcome.load(run)
    metrics, path = outcome.metrics, run / REPORT
    if metrics["format_version"] == 1:
        if not path.exists():
            raise UsageError(f"an earlier release made {run}, and kept too little for a new report")
        return path
    page = render(
        __name__,
        REPORT,
        run=run.resolve().name,
        metrics=metrics,
        without_folders=without_folders,
        names={model: candidate.name for model, candidate in outcome.models.items()},
        trained=outcome.adapted.trained,
        class_count=len(outcome.run.classes),
        reason=outcome.run.record["choice"]["reason"],
        glance=glance.glance(outcome),
        roles=summary.ROLES,
        scale=summary.verdict_scale(metrics["verdict"]),
        candidates=candidate_table(metrics),
        selection=selection_text(metrics["selection"]),
        signals=summary.signal_rows(metrics["signals"], outcome.adapted.trained),
        maps=maps.maps(outcome),
        behaviour=curves.behaviour(outcome),
        losses=curves.losses(metrics["log"]),
        classes=tables.by_class(outcome),
        galleries=list(galleries.galleries(outcome)),
    )
    write_atomically(path, page)
    return path
