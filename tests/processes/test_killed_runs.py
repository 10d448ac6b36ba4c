import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from processes.launching import ENVIRONMENT


def contents(folder):
    """Without the folder's own path, which the report's commands hold."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(f.relative_to(folder)): f.read_bytes().replace(bytes(folder), b"") for f in files}


def test_a_kill_at_any_write_ends_in_the_files_of_an_unbroken_run(shapes, tiny_resnet, tmp_path):
    command = ["adapt", shapes / "source", shapes / "target", "--method=align,teacher"]
    command += ["--backbone", tiny_resnet, "--steps=1", "--batch-size=6", "--set=image_size=32"]
    script = Path(__file__).with_name("killed_at_every_write.py")
    environment = ENVIRONMENT | {"DA_CACHE": str(tmp_path / "cache")}
    subprocess.run(
        [sys.executable, script, tmp_path / "runs", *command], env=environment, check=True
    )
    *resumed, unbroken = sorted((tmp_path / "runs").iterdir(), key=lambda run: int(run.name))
    expected = contents(unbroken / "run")
    assert {"report.html", "pictures.zip", "model/README.md"} <= expected.keys()
    assert len(resumed) >= len(expected)
    for folder in resumed:
        found = contents(folder / "run")
        assert {name for name in found | expected if found.get(name) != expected.get(name)} == set()


def test_a_run_stopped_again_and_again_ends_like_an_unbroken_one(da, shapes, tmp_path):
    command = ["adapt", shapes / "source", shapes / "target", "--labeled-target", shapes / "shots"]
    command += ["--steps=60", "--batch-size=6", "--resume", "--out"]
    assert da(*command, tmp_path / "whole")[0] == 0
    run = tmp_path / "broken"
    often = [*command, run, "--set=checkpoint_seconds=0"]

    def start():
        arguments = [sys.executable, "-m", "da_adapt", *often]
        return subprocess.Popen(arguments, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)

    def stop_after_a_save(name, number):
        checkpoint = run / "checkpoints" / f"{name}.safetensors"

        def version():
            return checkpoint.exists() and checkpoint.stat().st_mtime_ns

        before, process = version(), start()
        while version() == before and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(process.pid, number)
        return process.communicate()[1], process.returncode

    assert stop_after_a_save("auto", signal.SIGKILL)[1] == -signal.SIGKILL
    errors, status = stop_after_a_save("auto", signal.SIGTERM)
    assert (status, "saved for --resume" in errors) == (130, True), errors

    assert da(*command, run)[0] == 0
    for name in ("model", "baseline"):
        ours, whole = (folder / name / "model.safetensors" for folder in (run, tmp_path / "whole"))
        assert ours.read_bytes() == whole.read_bytes()
    assert not (run / "checkpoints").exists()
