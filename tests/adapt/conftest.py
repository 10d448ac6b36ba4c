from itertools import count

import pytest

from da_adapt import adapt


@pytest.fixture
def quick(shapes, tmp_path):
    """`adapt` on the drawn shapes, for a few steps, in a new folder each time."""
    numbers = count()

    def run(source=shapes / "source", target=shapes / "target", out=None, settings=(), **options):
        options = {"steps": 8, "batch_size": 12, "quiet": True} | options
        settings = {"baseline": False, "report": False, **dict(settings)}
        out = out or tmp_path / f"run-{next(numbers)}"
        return adapt(source, target, out, settings=settings, **options)

    return run
