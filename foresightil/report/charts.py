"""The look that all of the report's charts share, and the chart of values over time."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foresightil.evaluation.video import PLAN_COLOUR as PLAN
from foresightil.evaluation.video import POLICY_COLOUR as GREY
from foresightil.report.media import embedded
from foresightil.text import printable

INK, BLUE = "#1f2933", "#1a66c2"
COLOURS = (BLUE, PLAN, "#12866b", "#a23fb5", "#c62f4b", "#8a6d00", "#00a3c4", "#52606d")
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a joint's name may hold a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
}
PANELS, PANELS_ACROSS, TITLE_LENGTH = 8, 4, 28


class Line(NamedTuple):
    tick: float
    """Seconds from one row to the next."""
    values: np.ndarray
    """(times, size)"""
    colour: str
    label: str | None = None
    """One without it is drawn faintly."""


@contextmanager
def new_figure(width: float, height: float, fitted: bool = True) -> Iterator[Figure]:
    """In inches. Save it within the block."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield Figure((width, height), layout="constrained" if fitted else None)


def drawn(draw: Callable[[Figure], object], width: float, height: float, fitted: bool = True) -> Markup:
    """It is shown as an image, in which a browser runs nothing."""
    with new_figure(width, height, fitted) as figure:
        draw(figure)
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return embedded(file.getvalue(), "image/svg+xml")


def chart(draw: Callable[[Axes], object], across: str, up: str) -> Markup:
    return drawn(lambda figure: draw(figure.add_subplot(xlabel=across, ylabel=up)), 4.6, 3.0)


def over_time(lines: Sequence[Line], names: Sequence[str]) -> Markup:
    """A panel for each named value, or for those that vary most."""
    columns = most_varied(np.concatenate([line.values for line in lines]))
    across = min(len(columns), PANELS_ACROSS)
    down = ceil(len(columns) / across)

    def draw(figure: Figure) -> None:
        for place, column in enumerate(columns, 1):
            axes = figure.add_subplot(down, across, place, title=printable(names[column])[:TITLE_LENGTH])
            for tick, values, colour, label in lines:
                axes.plot(tick * np.arange(len(values)), values[:, column], colour, label=label, lw=2 if label else 0.7)
        figure.supxlabel("seconds", fontsize=9)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=max(3, across))

    return drawn(draw, 9.6 if across > 2 else 7.2, 0.8 + 1.8 * down)


def most_varied(values: np.ndarray) -> list[int]:
    return sorted(np.argsort(-values.std(0), kind="stable")[:PANELS].tolist())
