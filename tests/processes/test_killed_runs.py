import os
import signal
import subprocess
import sys
import time

from processes.launching import ENVIRONMENT

# Dies in the third save, with half of the new checkpoint on disk.
DIES_WHILE_SAVING = """
import itertools, os, signal, sys
from da_adapt.cli import main
calls = itertools.count()
def fsync(descriptor):
    if next(calls) == 3:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
main(sys.argv[1:])
"""


def test_a_run_stopped_again_and_again_ends_like_an_unbroken_one(da, shapes, tmp_path):
    command = ["adapt", shapes / "source", shapes / "target", "--labeled-target", shapes / "shots"]
    command += ["--steps=60", "--batch-size=6", "--resume", "--out"]
    assert da(*command, tmp_path / "whole")[0] == 0
    run = tmp_path / "broken"
    often = [*command, run, "--set=checkpoint_seconds=0"]

    def start(*program):
        arguments = [sys.executable, *program, *often]
        return subprocess.Popen(arguments, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)

    def stop_after_a_save(name, number):
        checkpoint = run / "checkpoints" / f"{name}.safetensors"

        def version():
            return checkpoint.exists() and checkpoint.stat().st_mtime_ns

        before, process = version(), start("-m", "da_adapt")
        while version() == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(process.pid, number)
        return process.communicate()[1], process.returncode

    dying = start("-c", DIES_WHILE_SAVING)
    dying.communicate()
    assert dying.returncode == -signal.SIGKILL
    assert stop_after_a_save("auto", signal.SIGKILL)[1] == -signal.SIGKILL
    errors, status = stop_after_a_save("auto", signal.SIGTERM)
    assert (status, "saved for --resume" in errors) == (130, True), errors

    assert da(*command, run)[0] == 0
    for name in ("model", "baseline"):
        ours, whole = (folder / name / "model.safetensors" for folder in (run, tmp_path / "whole"))
        assert ours.read_bytes() == whole.read_bytes()
    assert not (run / "checkpoints").exists()
