"""What a page is made of, and the look that all figures share."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO
from math import ceil, isnan
from textwrap import fill

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raysurv.store.run_folder import FIGURE_MARK

BLUE, RED, GREY = "#0072b2", "#d55e00", "#8a8f98"
PALETTE = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#999933", "#882255", GREY)
WIDTH = 10.0  # inches: the page's column

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "raysurv",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
}


@dataclass(frozen=True)
class Picture:
    """name: of its file under RUN/figures."""

    name: str
    svg: str
    caption: str

    @classmethod
    def of(cls, name: str, figure: Figure, caption: str) -> "Picture":
        text = StringIO()
        figure.set_gid(f"{FIGURE_MARK}-{name}")
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return cls(name, text.getvalue()[text.getvalue().index("<svg") :], caption)


@dataclass(frozen=True)
class Grid:
    """A table. folded: whether it starts closed, under its caption."""

    caption: str
    table: pd.DataFrame
    folded: bool = False

    @property
    def rows(self) -> list[list[str]]:
        return [list(map(cell, row)) for row in self.table.itertuples(index=False)]


@dataclass(frozen=True)
class Items:
    lines: Sequence[str]


Part = str | Picture | Grid | Items


def cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "–" if isnan(value) else f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"


def p_text(value: float) -> str:
    return "no test" if isnan(value) else f"p = {value:.2g}"


def short(name: object, most: int = 36) -> str:
    """A user's text as a label. SVG cannot hold control characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def title(name: object) -> str:
    """For a panel a third of the page wide."""
    return fill(short(name, 72), 36)


@contextmanager
def styled() -> Iterator[None]:
    """The browser draws the text, so a letter that matplotlib's font lacks does no harm."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, height: float = 2.8, across: int = 3) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, across), ceil(count / across)
    figure = Figure((WIDTH * min(1, max(columns, 1.4) / across), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def thinned(count: int, most: int) -> np.ndarray:
    """Evenly spaced places, the first and last among them, so that a figure's size has a limit."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))
