"""The geometry of a line chart. The template draws it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 304, 8, 148
_MOST_POINTS = 200


class Series(NamedTuple):
    name: str
    colour: str
    points: Sequence[tuple[float, float]]
    dashed: bool = False


class Chart(NamedTuple):
    title: str
    note: str
    lines: list[tuple[Series, str]]
    """Each series with its SVG path."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    box: tuple[int, int, int] = (_LEFT, _RIGHT, _BOTTOM)


def chart(title: str, note: str, series: Sequence[Series], percent: bool = False) -> Chart:
    """Values over steps. Both axes include zero, so that a small wobble looks small."""
    xs, ys = zip((0.0, 0.0), *(point for one in series for point in one.points), strict=True)
    last, levels = max(1, *xs), ticks(min(ys), max(ys))

    def across(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * x / last, 1)

    def up(y: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (y - levels[0]) / (levels[-1] - levels[0]), 1)

    def path(points: Sequence[tuple[float, float]]) -> str:
        kept = points[::-1][:: math.ceil(len(points) / _MOST_POINTS)][::-1]
        # The closing stub makes a lone point visible.
        return "M" + "L".join(f"{across(x)} {up(y)}" for x, y in kept) + "h0"

    return Chart(
        title,
        note,
        [(one, path(one.points)) for one in series],
        [(across(x), f"{x:,.0f}") for x in ticks(0, last) if x <= last and x == int(x)],
        [(up(y), f"{100 * y:g}%" if percent else f"{y:g}") for y in levels],
    )


def ticks(low: float, high: float) -> list[float]:
    """A few round values that span the range."""
    high = high if high > low else low + 1
    rough = (high - low) / 5
    unit = 10.0 ** math.floor(math.log10(rough))
    gap = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
    return [gap * i for i in range(math.floor(low / gap + 1e-6), math.ceil(high / gap - 1e-6) + 1)]
