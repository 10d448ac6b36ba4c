"""`report.html`: the verdict and its evidence, in one file that needs no script and no network."""

from pathlib import Path
from typing import TYPE_CHECKING

from da_adapt.pages import write_page
from da_adapt.report import curves, galleries, maps, summary, tables
from da_adapt.report.maps import Embedded, gather

if TYPE_CHECKING:
    from da_adapt.ship.outputs import Outcome

__all__ = ["Embedded", "gather", "write_report"]


def write_report(outcome: "Outcome", path: Path) -> None:
    write_page(
        path,
        __name__,
        "report.html",
        run=path.resolve().parent.name,
        metrics=outcome.metrics,
        names=outcome.names,
        auditable=bool(outcome.audited),
        scale=summary.verdict_scale(outcome.metrics["verdict"]),
        signals=summary.signal_rows(outcome.metrics["signals"]),
        maps=maps.maps(outcome),
        behaviour=curves.behaviour(outcome),
        losses=curves.losses(outcome.adapted.history.log),
        classes=tables.by_class(outcome),
        galleries=galleries.galleries(outcome),
    )
