"""Renders HTML pages from the templates beside this file."""

import math
import os
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from fastmc.data.ratings import Ratings
from fastmc.errors import InputError
from fastmc.io.writers.output_kinds import PAGE
from fastmc.io.writers.outputs import check_output
from fastmc.report.drawing import as_data_url, shortened
from fastmc.runtime.atomic import replacing
from fastmc.runtime.locations import FilePath


@dataclass(frozen=True)
class Page:
    """One HTML file that holds its own pictures, runs no script and loads nothing.

    Parameters
    ----------
    html : str
        The text of the file.
    """

    html: str = field(repr=False)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the page to a file, completely or not at all.

        Parameters
        ----------
        path : str or path-like
            The file to write. An older page of fastmc is replaced.
        overwrite : bool, default=False
            Whether to replace any other file too.
        """
        check_output(path, PAGE, overwrite)
        with replacing(path) as temporary_file:
            temporary_file.write_text(self.html, "utf-8", "replace")


def check_ratings(ratings: Any) -> None:
    if ratings is not None and not isinstance(ratings, Ratings):
        raise InputError(f"ratings must be Ratings, not {type(ratings).__name__}. For a frame, use Ratings.from_frame.")


def render_page(template: str, ratings: Ratings | None, source: Any, **values: Any) -> Page:
    """A page is made to be forwarded, so no folder's name reaches the template."""
    check_ratings(ratings)
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f"source must be a name for the data, not {type(source).__name__}.")
    html = _TEMPLATES.get_template(template).render(
        source=Path(source).name if isinstance(source, os.PathLike) else source,
        ratings_summary=None if ratings is None else ratings.summary_with(origin=""),
        version=metadata.version("fastmc"),
        **values,
    )
    return Page(html)


def _format_number(value: float, spec: str = ",") -> str:
    """With a real minus sign, and a dash for NaN."""
    return "–" if math.isnan(value) else format(value, spec).replace("-", "−")


def _format_share(value: float, digits: int = 0) -> str:
    """A percentage. It reads 0% or 100% only if that is exact."""
    step = 10.0 ** -(digits + 2)
    if 0 < value < step / 2:
        return f"<{step:.{digits}%}"
    if 1 - step / 2 <= value < 1:
        return f">{1 - step:.{digits}%}"
    return _format_number(value, f".{digits}%")


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _as_sentence(text: str) -> str:
    """Jinja's own `capitalize` would also lower the other letters."""
    return text[:1].upper() + text[1:]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fastmc.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["known"] = lambda value: not math.isnan(value)
_TEMPLATES.filters |= {
    "number": _format_number,
    "share": _format_share,
    "counted": _format_count,
    "sentence": _as_sentence,
    "shortened": shortened,
    "data_url": as_data_url,
}
