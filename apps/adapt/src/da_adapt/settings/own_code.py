"""Code that the user names as `module:attribute`. A model's files never name any."""

import importlib
import sys
from pathlib import Path
from typing import Any

from torch import nn

from da_adapt.errors import UsageError


def imported(name: str, what: str) -> Any:
    module, _, attribute = name.partition(":")
    sys.path.append(str(Path.cwd()))  # Unlike `python -m`, an installed command does not look here.
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UsageError(f"cannot load the {what} {name}: {error}") from error
    finally:
        sys.path.remove(str(Path.cwd()))


def built(factory: str | None) -> nn.Module | None:
    """The module that `--encoder` makes, if it was given."""
    if factory is None:
        return None
    if ":" not in factory:
        raise UsageError(f"--encoder takes module:factory, such as nets:encoder; not {factory!r}")
    made = imported(factory, "encoder")
    try:
        made = made if isinstance(made, nn.Module) else made()
    except TypeError as error:
        raise UsageError(f"{factory} cannot be called without arguments: {error}") from error
    if not isinstance(made, nn.Module):
        raise UsageError(f"{factory} gives a {type(made).__name__}, not an nn.Module")
    return made
