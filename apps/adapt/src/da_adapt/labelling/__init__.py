"""`da audit`: a few blind labels, on images where the two models differ, settle which is better."""

from pathlib import Path

from da_adapt.errors import UsageError
from da_adapt.labelling.answer import answer_text
from da_adapt.labelling.archive import DEFAULT_IMAGES, Archive, save_archive
from da_adapt.labelling.page import read_labels, write_labelling_page
from da_adapt.labelling.shots import offer_shots

__all__ = ["DEFAULT_IMAGES", "audit", "save_archive"]


def audit(run: Path, labels: Path | None, images: int = DEFAULT_IMAGES) -> str:
    """Write the labelling page or, given its `labels`, the answer. Returns the text to print."""
    if images < 1:
        raise UsageError("an audit needs at least one image")
    archive = Archive.load(run)
    if not archive.images:
        return (
            f"The adapted model and {archive.baseline_method} agree on all "
            f"{archive.compared}, so they are equally "
            "accurate on them. There is nothing to label."
        )
    if labels is None:
        return write_labelling_page(archive, run, images)
    given = read_labels(labels, archive)
    return "\n\n".join([answer_text(archive, given, run), *offer_shots(archive, given, run)])
