import subprocess
import sys

import pytest

from scale import Size, write_files

# Prints the seconds to the first step, and the megabytes that the data added by then.
TO_THE_FIRST_STEP = """
import time
start = time.monotonic()
import resource, sys, tpn_visda
from da_train import Trainer
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
before = peak()
def report(*arguments):
    print(time.monotonic() - start, peak() - before)
    sys.exit()
Trainer._step = report
tpn_visda.STUDY.main(sys.argv[1:])
"""


@pytest.mark.slow
def test_208_000_files_reach_the_first_step_in_little_memory(tmp_path, pytestconfig):
    write_files(tmp_path / "train", Size(152_400, 12), "png")
    write_files(tmp_path / "validation", Size(55_608, 12))
    command = [
        sys.executable,
        "-c",
        TO_THE_FIRST_STEP,
        "--data",
        tmp_path,
        "--out",
        tmp_path / "out",
    ]
    scripts = pytestconfig.rootpath / "apps" / "reproduce"
    printed = subprocess.check_output([*command, "--only=tpn"], cwd=scripts, text=True)
    seconds, megabytes = map(float, printed.split())
    print(f"first step after {seconds:.0f} s, with {megabytes:.0f} MB for data and model")
    assert megabytes < 1024
