"""Commands that are printed for the user to type."""

import os
import shlex
import subprocess
from pathlib import Path

from da_data import Domain


def command(*arguments: object) -> str:
    """`da` with these arguments, quoted for this system's shell."""
    words = ["da", *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def argument(domain: Domain) -> str | None:
    """What names the data from any folder, unless it was only in memory."""
    if domain.public_name:
        return domain.name
    path = Path(domain.name).expanduser()
    if path.exists() or Path(str(path).partition("?")[0]).exists():
        return str(path.absolute())
    return domain.name if Path(os.environ.get("DA_DATA", ""), domain.name).exists() else None
