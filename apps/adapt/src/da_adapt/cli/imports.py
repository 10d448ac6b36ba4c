"""Importing a large library quickly."""

import gc
from importlib import import_module


def import_for_good(module: str) -> None:
    """Its objects last as long as the process, so the collector need never look through them."""
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()
