"""The benchmarks' record, and the tables of docs/speed.md that are made from it."""

import os
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

import torch

from provenance import commit
from tables import Line, Record, markdown, update_pages
from timing import DEVICE

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "speed.md"
RECORD = Record(HERE / "results.jsonl")


def record(table: str, row: str, **values: object) -> None:
    """It takes the place of the same row's earlier figures, on the page too."""
    line = {"key": f"{table} | {row}", "table": table, "row": row, **values}
    RECORD.append(line | {"machine": _machine(), "commit": commit()})
    update_pages([PAGE], "speed", tables())
    print(line, flush=True)


def tables() -> dict[str, str]:
    lines, made = RECORD.read().values(), {}
    for table, (header, cells) in _TABLES.items():
        found = [line for line in lines if line["table"] == table]
        machines = "; ".join(dict.fromkeys(line["machine"] for line in found))
        body = markdown(header, ([line["row"], *cells(line)] for line in found))
        made[table] = f"{body}\n\nOn {machines}." if found else "Unmeasured."
    return made


def _machine() -> str:
    if DEVICE.type == "cuda":
        return f"{torch.cuda.get_device_name()}, with torch {version('torch')}"
    found, cores = torch.cpu.get_capabilities(), os.process_cpu_count()
    named = [name for name in ("avx2", "avx512_vnni", "avx512_bf16", "amx_bf16") if found.get(name)]
    return (
        f"{cores} core{'s' * (cores != 1)} of {found.get('cpu_name')} "
        f"({', '.join(named).upper() or 'no AVX2'}), with torch {version('torch')}"
    )


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _contest(line: Line) -> Iterable[str]:
    ours, theirs = (_timed(line[side]) for side in ("ours", "theirs"))
    ratio = line["theirs"]["seconds"] / line["ours"]["seconds"]
    return ours, line["peer"], theirs, f"{ratio:.2f}"


def _timed(side: Mapping[str, float]) -> str:
    right = f", {side['accuracy']:.1%} right" if "accuracy" in side else ""
    return _time(side["seconds"]) + right


def _busy(line: Line) -> Iterable[str]:
    idle, busy = line["theirs"]["seconds"], line["ours"]["seconds"]
    return _time(idle), _time(busy), f"{busy / idle:.2f}"


def _costs(line: Line) -> Iterable[str]:
    return (f"{seconds:.1f} s, {megabytes:,.0f} MB" for seconds, megabytes in line["costs"])


SCALES = 100, 10_000, 50_000
_CONTEST = ["Work", "Ours", "Against", "Theirs", "Theirs ÷ ours"], _contest
_TABLES = {
    "default": _CONTEST,
    "training": _CONTEST,
    "busy": (["Run", "Idle", "One core busy", "Busy ÷ idle"], _busy),
    "predict": (["`da predict`", "Time"], lambda line: [_time(line["ours"]["seconds"])]),
    "profile": (["Part of a DANN step", "Share"], lambda line: [f"{line['share']:.0%}"]),
    "scale": (["Command", *(f"{count:,} images" for count in SCALES)], _costs),
}
