"""What a notebook shows of a run."""

from pathlib import Path
from typing import Any

from da_adapt.judge.table import candidate_rows
from da_adapt.pages import render


def notebook_html(run: Path, metrics: dict[str, Any]) -> str:
    table = candidate_rows(metrics) if "candidates" in metrics else []
    return render(
        "da_adapt.report", "notebook.html", run=run, metrics=metrics, table=table
    ).decode()
