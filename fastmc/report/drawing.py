"""The style that all figures share. Nothing here uses pyplot, or leaves a setting of Matplotlib changed."""

import base64
import contextlib
import io
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

BLUE = "#2563a8"
ORANGE = "#d9822b"
RED = "#c23b32"
GREY = "#8b94a1"
LIGHT_GREY = "#d5d9df"
BLACK = "#1f2733"

CATEGORY_COLOURS = (
    *("#2563a8", "#e08a1e", "#2a9d6f", "#c23b32", "#8a5fbf", "#3cb4cf"),
    *("#d667ab", "#8c6239", "#a3b324", "#17405f", "#f2a79b", "#5c6b5e"),
)

# The widths of a figure, in inches.
HALF_PAGE = 4.8
WHOLE_PAGE = 9.8

LEGEND_ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "borderaxespad": 0.2}

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": LIGHT_GREY,
    "axes.grid": True,
    "axes.labelcolor": BLACK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9.5,
    "grid.color": "#eef0f3",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",  # keep text as text, since the browser has fonts for every script
    "svg.hashsalt": "fastmc",  # the same result gives the same page
    "text.color": BLACK,
    "text.parse_math": False,  # a title may hold dollar signs
    "xtick.color": LIGHT_GREY,
    "xtick.labelcolor": BLACK,
    "ytick.color": LIGHT_GREY,
    "ytick.labelcolor": BLACK,
}
_STYLE_LOCK = threading.RLock()  # Matplotlib's settings are global
_RASTER_DPI = 130  # for the parts of an SVG that are pixels; more would be sharper, and make a larger page
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Use it to decorate each function that draws."""
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]):
        yield


def new_figure(width: float = HALF_PAGE, height: float = 3.4, **axes_options: Any) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot(**axes_options)


def colour_of(cluster: int) -> str:
    return CATEGORY_COLOURS[cluster % len(CATEGORY_COLOURS)]


def shortened(value: object, max_length: int = 36) -> str:
    """The user's text on one short line, without the control characters that SVG forbids."""
    start = str(value)[: max_length + 1]
    text = "".join(character if character.isprintable() else " " for character in start)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


@styled()
def as_data_url(figure: Figure) -> str:
    """For an <img> tag. An SVG in such a tag can neither run a script nor load a file."""
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=_RASTER_DPI, metadata=_NO_METADATA)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
