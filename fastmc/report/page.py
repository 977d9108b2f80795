"""HTML pages, from the templates beside this file."""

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
    """One HTML file that holds its own pictures, runs no script and loads nothing."""

    html: str = field(repr=False)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write it whole or not at all. It replaces an older page, and any other file only with `overwrite=True`."""
        check_output(path, PAGE, overwrite)
        with replacing(path) as scratch:
            scratch.write_text(self.html, "utf-8", "replace")


def check_ratings(ratings: Any) -> None:
    if ratings is not None and not isinstance(ratings, Ratings):
        raise InputError(f"ratings must be Ratings, not {type(ratings).__name__}. For a frame, use Ratings.from_frame.")


def rendered(template: str, ratings: Ratings | None, source: Any, **values: Any) -> Page:
    """A page gets forwarded, so nothing that names a folder reaches its template."""
    check_ratings(ratings)
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f"source must be a name for the data, not {type(source).__name__}.")
    values["source"] = Path(source).name if isinstance(source, os.PathLike) else source
    values["ratings_summary"] = None if ratings is None else ratings.summary_with(origin="")
    return Page(_TEMPLATES.get_template(template).render(version=metadata.version("fastmc"), **values))


def _number(value: float, spec: str = ",") -> str:
    return "–" if math.isnan(value) else format(value, spec).replace("-", "−")


def _share(value: float, digits: int = 0) -> str:
    """A percentage that is rounded neither to none nor to all."""
    least = 10.0 ** -(digits + 2)
    if 0 < value < least / 2:
        return f"<{least:.{digits}%}"
    return f">{1 - least:.{digits}%}" if 1 - least / 2 <= value < 1 else _number(value, f".{digits}%")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fastmc.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["known"] = lambda value: not math.isnan(value)
_TEMPLATES.filters |= {"number": _number, "share": _share, "counted": _counted}
_TEMPLATES.filters |= {"data_url": as_data_url, "shortened": shortened}
