"""Progress: a bar in a terminal or a notebook, and now and then a line in a log or a pipe."""

import sys
from typing import Any, Never

from tqdm.auto import tqdm

_SECONDS_BETWEEN_LINES = 10.0
_LINE = "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]"


def progress_bar(label: str | None, total: int, unit: str, done: int = 0) -> tqdm[Never]:
    """On standard error. Without a `label` it shows nothing."""
    options: dict[str, Any] = {}
    if label is not None and not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        options = {"file": _Lines(), "bar_format": _LINE, "mininterval": _SECONDS_BETWEEN_LINES}
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        miniters=1,
        position=0,
        disable=label is None,
        **options,
    )


class _Lines:
    """Gives each drawing of the bar a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
