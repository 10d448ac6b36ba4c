"""Real `accelerate launch` commands on the CPU."""

import os
import socket
import subprocess
import sys

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def launch(*arguments, port=None, cwd=None):
    """Start two processes; `--multi_gpu` is how accelerate is asked for several, on a CPU too."""
    options = ["--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1"]
    options.append(f"--main_process_port={port or free_port()}")
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, *map(str, arguments)]
    environment = ENVIRONMENT | {"DA_CACHE": os.environ["DA_CACHE"], "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        command,
        env=environment,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, seconds=400):
    try:
        output, _ = process.communicate(timeout=seconds)
    finally:
        process.terminate()
    assert process.returncode == 0, output[-3000:]
    return output
