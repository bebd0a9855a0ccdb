"""One self-contained HTML page of figures, charts and tables. Every string that goes in stays text."""

import base64
import importlib.resources
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import rich.table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from rich.console import Console

from playmesh.reports.chart import Bars, Chart, Lines
from playmesh.store import files
from playmesh.store import out_files as outs

MARK = '<meta name="generator" content="playmesh">'
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
# Told apart with any kind of colour vision.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#b5a800")
NUMBERS = FuncFormatter(lambda value, _: f"{value:,.10g}")


class Table(NamedTuple):
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[object]]


class Section(NamedTuple):
    title: str
    text: str
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()


def _drawn(draw: Callable[[Axes], None]) -> str:
    with (
        matplotlib.rc_context(STYLE),
        warnings.catch_warnings(action="ignore"),
    ):  # of glyphs that a font lacks
        figure, file = Figure((5.6, 3), layout="constrained"), io.BytesIO()
        draw(figure.subplots())
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _lines(chart: Lines) -> str | None:
    *_, unit, named, doubling, along = chart
    longest = max((max(line.x) for line in named.values() if line.x), default=None)
    if longest is None:
        return None
    scale, span = (3600, "hours") if longest > 7200 else (60, "minutes") if longest > 120 else (1, "seconds")

    def draw(axes: Axes) -> None:
        handles = {}
        for index, (name, (x, y, interval)) in enumerate(named.items()):
            at = [value / (1 if doubling or along else scale) for value in x]
            if at:
                (handles[name],) = axes.plot(
                    at, y, color=_colour(index), marker="o" * (len(x) < 30), markersize=3
                )
            if interval:
                low, high = ([v + sign * w for v, w in zip(y, interval, strict=True)] for sign in (-1, 1))
                axes.fill_between(at, low, high, color=_colour(index), alpha=0.2, linewidth=0)
        if doubling:
            axes.set_xscale("log", base=2)
        else:
            axes.set_xlim(left=0)
        axes.set(
            xlabel=doubling or along or f"{span} of running",
            ylabel=unit,
            ylim=(min(axes.dataLim.y0 * 1.05, 0), None),
        )
        axes.xaxis.set_major_formatter(NUMBERS)
        axes.yaxis.set_major_formatter(NUMBERS)
        if len(named) > 1:
            axes.legend(
                handles.values(),
                handles,
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=3 if max(map(len, named)) < 18 else 1,
                fontsize=9,
            )

    return _drawn(draw)


def _bars(chart: Bars) -> str | None:
    *_, unit, groups = chart
    labels = list(dict.fromkeys(label for group in groups.values() for label in group))

    def draw(axes: Axes) -> None:
        height, handles = 0.8 / len(groups), []
        for index, group in enumerate(groups.values()):
            places = [place - 0.4 + (index + 0.5) * height for place in range(len(labels))]
            handles.append(
                axes.barh(places, [group.get(name, 0) for name in labels], height, color=_colour(index))
            )
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=unit, ylim=(len(labels) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(NUMBERS)
        axes.locator_params(axis="x", nbins=5)
        axes.grid(axis="y", visible=False)
        if len(groups) > 1:
            axes.legend(handles, groups, loc="lower right", fontsize=9)

    return _drawn(draw) if labels else None


def image_of(chart: Chart) -> str | None:
    """A data URL; None if there is nothing to draw yet."""
    return _lines(chart) if isinstance(chart, Lines) else _bars(chart)


def print_tables(tables: Sequence[Table]) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for title, heads, rows in tables:
        table = rich.table.Table(title, *heads[1:], box=None)
        for row in rows or [["none"]]:
            table.add_row(*map(str, row))
        console.print(table, "")


def check_replaceable(out: Path) -> None:
    outs.check_replaceable(out, MARK, "a playmesh report")


def write(
    out: Path, title: str, subtitle: str, figures: Mapping[str, str], sections: Sequence[Section]
) -> None:
    """`figures` are the headline's, by what they count."""
    source = importlib.resources.files(__package__).joinpath("page.html").read_text()
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    page = template.render(
        title=title, subtitle=subtitle, figures=figures, sections=sections, image_of=image_of
    )
    files.write(out, page.encode(errors="replace"))
