"""As a script: runs a `da adapt` command into `FOLDER/N/run`, killed at its Nth write and resumed.

The last N is never killed. Forking spares each run the imports.
"""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

import timm  # noqa: F401

import da_adapt.pipeline  # noqa: F401
from da_adapt.cli import main


def run(arguments, writes=-1):
    """Whether the command ran to its end."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status == 0
    calls = itertools.count()

    def fsync(descriptor):
        if next(calls) == writes:
            if (file := os.fstat(descriptor)).st_nlink == 1:  # A new link is never half there.
                os.ftruncate(descriptor, file.st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync, time.perf_counter = fsync, lambda: 0.0  # So that the files' times are equal too.
    os._exit(main(arguments))


if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    for writes in itertools.count():
        arguments = [*command, "--out", str(Path(folder, str(writes), "run"))]
        if run(arguments, writes):
            break
        assert run([*arguments, "--resume"])
