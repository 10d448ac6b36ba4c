"""A report is passed on, so it does not say where anything lies on this machine."""

import re

_FOLDERS = re.compile(r"""(?<![^\s=`'"(])(?:[A-Za-z]:|~|\.\.)?[\\/].*[\\/](?=.)""")
_BETWEEN_PATHS = re.compile(r"( and )(?=[\\/~.]|[A-Za-z]:)")


def without_folders(text: str) -> str:
    """Of each path that starts outside the working folder, only the last part is left."""
    return "".join(_FOLDERS.sub("", part) for part in _BETWEEN_PATHS.split(text))
