"""Clocks. Each contender runs in a new process, so that none inherits another's state."""

import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

# From a small process, as a child's peak memory is never less than its parent's size.
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class StepClock:
    """Times blocks of steps, so that a GPU is seldom waited for. The first block warms up."""

    def __init__(self, block: int, blocks: int):
        self.block, self.steps = block, block * (blocks + 1)
        self.done = 0
        self.marks: list[float] = []

    def tick(self) -> None:
        self.done += 1
        if self.done % self.block == 0:
            self.marks.append(now())

    def seconds_a_step(self) -> float:
        return statistics.median(end - start for start, end in pairwise(self.marks)) / self.block


def time_steps(step: Callable[[], object], clock: StepClock) -> float:
    for _ in range(clock.steps):
        step()
        clock.tick()
    return clock.seconds_a_step()


class Scored(NamedTuple):
    seconds: float
    accuracy: float


def beside_a_busy_core(measure: Callable[[], float]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return measure()
        finally:
            busy.kill()


def in_new_process[T](measure: Callable[[], T]) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure).result()


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def time_command(*arguments: object) -> Cost:
    """A whole `da` process: its times and its peak memory."""
    return time_python("-m", "da_adapt", *arguments)


def time_python(*arguments: object) -> Cost:
    command = [sys.executable, "-Sc", _LAUNCH, sys.executable, *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode:
        raise RuntimeError(ran.stderr[-2000:])
    seconds, processor_seconds, peak = map(float, ran.stdout.split())
    return Cost(seconds, processor_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
