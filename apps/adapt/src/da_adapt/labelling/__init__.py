"""`da label` and `da audit`: one page and one store, for labels that teach or judge."""

import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from da_adapt.errors import UsageError
from da_adapt.judge.outcome import Outcome
from da_adapt.labelling.audit import Audit
from da_adapt.labelling.files import refuse_to_lose_labels, take_answers, write_table
from da_adapt.labelling.format_1 import FirstFormatAudit
from da_adapt.labelling.lesson import Lesson
from da_adapt.labelling.page import write_page
from da_adapt.labelling.server import Site, serving
from da_adapt.labelling.sitting import Sitting
from da_adapt.run.commands import command
from da_adapt.run.folder import RunFolder
from da_adapt.run.pictures import PICTURES
from da_adapt.run.saved import finished_metrics
from da_backbones import Device


def ask(
    purpose: str,
    run: Path,
    images: int | None = None,
    out: Path | None = None,
    labels: Path | None = None,
    port: int | None = None,
    device: Device = "auto",
) -> Iterator[str]:
    """Carry out `da label` or `da audit`, as `purpose` says. Yields what to print, as it comes."""
    if out and out.suffix.lower() not in (".csv", ".html", ".htm"):
        raise UsageError(f"--out takes a file such as {out.stem}.html or {out.stem}.csv")
    if port and (out or labels):
        raise UsageError("--port serves the page, which --out and --labels do not; leave it out")
    finished_metrics(run)
    with closing(RunFolder(run)) as folder:
        folder.lock()
        sitting = sitting_for(purpose, run, device)
        if labels:
            if images:
                sitting.aim(images, served=False)
            yield from take_answers(sitting, labels)
        if labels or sitting.unfinished:
            yield sitting.finish()
            if labels and not (images or out):
                return
            sitting = sitting_for(purpose, run, device)
            yield ""
        served = bool(port) or (sys.stdout.isatty() and not (out or labels))
        sitting.aim(images, served)
        if images and (remark := sitting.remark(images)):
            yield remark
        if served and sitting.goal:
            yield from _serve(sitting, port or 0)
        else:
            yield _write(sitting, out or run / sitting.default_page)


def sitting_for(purpose: str, run: Path, device: Device = "auto") -> Sitting:
    if finished_metrics(run)["format_version"] == 1:
        if purpose == "audit":
            return FirstFormatAudit(run)
        raise UsageError(
            f"an earlier release made {run}, and kept too little to refit; adapt again"
        )
    outcome = Outcome.load(run)
    if not outcome.run.size("target"):
        raise UsageError(f"{run} has nothing to {purpose}, as it was made without a TARGET")
    if not outcome.run.pictures.copies:
        raise UsageError(f"{run} lacks {PICTURES}; repeat its `da adapt` command with --resume")
    return Audit.of(outcome) if purpose == "audit" else Lesson(outcome, device)


def _serve(sitting: Sitting, port: int) -> Iterator[str]:
    site = Site(sitting)
    sitting.questions()  # Chosen now, so that the page opens at once.
    with suppress(KeyboardInterrupt), serving(site, port) as address:
        yield f"Open this page, and label the images:\n  {address}"
        yield "Each answer is saved at once. Press Finish there, or Ctrl-C here, when you stop."
        while not site.finished.wait(0.2):  # On Windows, an endless wait ignores Ctrl-C.
            pass
    yield f"\n{site.finish()}"


def _write(sitting: Sitting, file: Path) -> str:
    waiting = [image for image in sitting.questions() if image not in sitting.answers]
    table = file.suffix.lower() == ".csv"
    if table:
        refuse_to_lose_labels(sitting, file)
        write_table(sitting, file, dict.fromkeys(waiting, ""))
    if not waiting:
        return "No image is waiting for a label."
    if table:
        return (
            f"1. Fill in the column `label` for the {len(waiting):,} images of {file}: a class, "
            f"`{sitting.no_class.none}` or `{sitting.no_class.unsure}`.\n"
            f"2. Give the file back:\n   {command(sitting.command, sitting.path, '--labels', file)}"
        )
    write_page(sitting, file)
    return (
        f"1. Open this page, and label {len(waiting):,} images:\n   {file.absolute().as_uri()}\n"
        "2. Save the labels there, and give the path of the saved file:\n"
        f"   {command(sitting.command, sitting.path, '--labels', 'FILE.csv')}"
    )
