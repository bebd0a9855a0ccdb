"""What a chart shows. The report draws it with Matplotlib, and the web page in the browser."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Line(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]
    interval: Sequence[float] = ()  # half-widths


class Lines(NamedTuple):
    title: str
    caption: str  # how to read it
    unit: str
    named: Mapping[str, Line]
    doubling: str = ""  # a quantity that x is, on a log scale
    along: str = ""  # or one that it is on a linear scale. With neither, it is seconds of running.


class Bars(NamedTuple):
    title: str
    caption: str
    unit: str
    groups: Mapping[str, Mapping[str, float]]  # each has a bar for each of its labels


Chart = Lines | Bars
