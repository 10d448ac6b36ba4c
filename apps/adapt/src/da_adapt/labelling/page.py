"""The labelling page. It is given no prediction and no file's name, so it can give none away."""

import hashlib
from pathlib import Path
from typing import Any

from da_adapt.errors import UsageError
from da_adapt.labelling.sitting import Sitting
from da_adapt.pages import render
from da_adapt.run.commands import command
from da_adapt.run.pictures import inline
from da_backbones import write_atomically

_SIDE = 640
_MARK = b'<script type="application/json" id="task">'


def state(sitting: Sitting) -> dict[str, Any]:
    """All that changes as labels are given."""
    with sitting.lock:
        return {
            "questions": sitting.questions(),
            "answers": dict(sitting.answers),
            "classes": sitting.classes,
            "goal": sitting.goal,
            **sitting.progress(),
        }


def page(sitting: Sitting, alone: dict[str, Any] | None = None) -> bytes:
    """`alone` holds what a page needs if no server stands behind it."""
    task = {
        "command": sitting.command,
        "newClasses": sitting.takes_new_classes,
        "others": sitting.no_class,
        "examples": sitting.pictures.examples or [[] for _ in sitting.source_classes],
        "alone": alone,
    }
    return render("da_adapt.labelling", "label.html", task=task)


def write_page(sitting: Sitting, file: Path) -> None:
    """A page that stands alone. A lesson's earlier answers are left out, as it may have many."""
    if file.exists() and not (file.is_file() and _MARK in file.read_bytes()):
        raise UsageError(f"{file} exists and is not a labelling page; choose another --out")
    now = state(sitting)
    if sitting.takes_new_classes:
        now["questions"] = [image for image in now["questions"] if image not in now["answers"]]
    questions = now["questions"]
    answers = {image: now["answers"][image] for image in questions if image in now["answers"]}
    # An audit that grows keeps its first image, and so the answers in the browser.
    key = hashlib.sha256(ascii([sitting.command, sitting.source_classes, questions[0]]).encode())
    alone = {
        "key": f"{sitting.command}-{key.hexdigest()[:6]}",
        "state": now | {"answers": answers, "goal": len(questions)},
        "pictures": {x: inline(*sitting.pictures.shown(x, _SIDE)) for x in questions},
        "handBack": command(sitting.command, sitting.path.resolve().name, "--labels"),
    }
    write_atomically(file, page(sitting, alone))
