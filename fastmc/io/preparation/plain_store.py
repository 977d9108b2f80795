"""Writes a plain store of any source."""

from pathlib import Path
from typing import Any

from fastmc.data.columns import NAMED_ROLES, Request
from fastmc.data.conversion import as_ratings
from fastmc.data.ratings import Ratings
from fastmc.data.streams import is_stream
from fastmc.io.preparation.external_sort import write_store_from_files
from fastmc.io.preparation.store_rules import ReadingRules
from fastmc.io.readers.input_paths import are_paths
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.readers.reading import stored_ratings
from fastmc.io.store.store_writer import write_ratings
from fastmc.runtime.workers import Workers


def write_plain_store(
    source: Any, options: ReadingOptions, folder: Path, workers: Workers, rules: ReadingRules | None = None
) -> None:
    """Fill an empty folder. For a day that is to be appended, the store's `rules` stand in for those of the options."""
    request, dialect = rules or (options.request, options.dialect)
    ratings = stored_ratings(source, options) if are_paths(source) else _from_memory(source, options, request, workers)
    if ratings is None:
        write_store_from_files(source, request, dialect, folder, workers)
    else:
        is_as_read = ratings.cells.meaning == request.meaning or not request.meaning.is_from_model
        write_ratings(ratings if is_as_read else ratings.with_meaning(request.meaning), folder)


def _from_memory(source: Any, options: ReadingOptions, request: Request, workers: Workers) -> Ratings | None:
    """None for a stream, whose rows are not in memory."""
    if isinstance(source, Ratings):
        return options.applied_to(source, "These ratings have been read already")
    codes = "likes", "dislikes", "missing", "levels"
    options.allow_only(*NAMED_ROLES, *codes, "implicit", "time_format", "model", reason="This table is not a file")
    return None if is_stream(source) else as_ratings(source, None, request, workers)
