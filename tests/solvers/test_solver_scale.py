"""The solver at the largest size that the docs promise."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import resource, time
from da_train.solvers import Align, Problem
from solvers.clouds import Clouds

clouds = Clouds(classes=350, width=768, noise=2, shift=1)
problem = Problem(*clouds.draw("source", 100), 350, clouds.draw("target", 572)[0])
started = time.process_time()
solution = Align().solve(problem)
seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(clouds.score(solution, 10)[0], peak / 2**20, seconds)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's measure of memory")
def test_200_000_images_in_350_classes_fit_in_4_gigabytes():
    command = [sys.executable, "-c", PROGRAM]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    print("accuracy, GB and CPU seconds:", printed)
    accuracy, gigabytes, _ = map(float, printed.split())
    assert accuracy > 0.9
    assert gigabytes < 4
