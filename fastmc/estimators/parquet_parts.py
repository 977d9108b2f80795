"""Predictions and lists as a folder of Parquet files, which threads or a cluster's workers each write a part of."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fastmc._typing import Array
from fastmc.data.columns import PAIR
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.data.tables import Coded, Table
from fastmc.errors import InputError
from fastmc.estimators.predictions import prediction_frame
from fastmc.factors.model import Model
from fastmc.io.queries import read_pairs
from fastmc.io.readers.input_files import STANDARD_INPUT, Paths, are_paths, expanded, named_store
from fastmc.io.readers.reading import read_table
from fastmc.io.readers.source import Dialect
from fastmc.io.store.contents import open_store
from fastmc.io.writers.output_kinds import PART_NAME, PARTS
from fastmc.io.writers.outputs import output_folder
from fastmc.io.writers.result_tables import write_table
from fastmc.ranking.recommender import Query, Recommender
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers, spans

_ROWS_A_PART = 1 << 20


def write_lists(query: Query, folder: FilePath, overwrite: bool, workers: Workers) -> int:
    queries = [(query.ids[batch], query.rows[batch]) for batch in query.batches]
    with output_folder(folder, PARTS, overwrite) as scratch:
        return _write_parts(_lists, queries, (query.recommender, query.n), scratch, workers)


@dataclass(frozen=True)
class PairFiles:
    """Files of pairs, and what the caller says of them."""

    paths: Paths
    columns: Mapping[str, Hashable | None] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=Dialect)

    def table(self, model: Model, workers: Workers) -> Table:
        table, _ = read_table(
            self.paths, replace(model.conventions.request(PAIR), named=self.columns), self.dialect, workers
        )
        return replace(table, names=PAIR)


def write_predictions(
    model: Model, pairs: Any, options: dict[str, Any], folder: FilePath, overwrite: bool, workers: Workers
) -> int:
    """A part for each file, for each block of a store, or for each million rows of a table."""
    # Only what predictions need has to travel.
    shared = replace(model, history=None, known_pattern=None, times=None, fold_state=None), options
    if are_paths(pairs) and pairs not in ([], ()):  # an empty list is a table without rows
        pairs = open_store(store) if (store := named_store(pairs)) else PairFiles(pairs)
    inputs = _absolute_paths(pairs) if isinstance(pairs, PairFiles) else []
    with output_folder(folder, PARTS, overwrite, inputs) as scratch:
        if isinstance(pairs, PairFiles):
            dialect = replace(pairs.dialect, is_shared=len(inputs) > 1)
            files = [replace(pairs, paths=path, dialect=dialect) for path in inputs]
            return _write_parts(_predictions_of_file, files, shared, scratch, workers)
        if isinstance(pairs, Ratings) and (rows := pairs.by_user).is_stored:
            blocks = [(block, pairs.users.ids[block]) for block in rows.blocks]
            return _write_parts(_predictions_of_block, blocks, (*shared, rows, pairs.items.ids), scratch, workers)
        users, items = read_pairs(pairs, model.conventions, workers)
        parts = [(_some(users, at), _some(items, at)) for at in spans(len(users), _ROWS_A_PART) or [slice(0)]]
        return _write_parts(_predictions_of_ids, parts, shared, scratch, workers)


def _absolute_paths(files: PairFiles) -> list[Path]:
    """Each file, under a name that a worker finds."""
    if STANDARD_INPUT in (names := expanded(files.paths)):
        raise InputError("A folder of predictions has a part for each input file. Name files, not standard input.")
    return [Path(name).resolve() for name in names]


def _write_parts(
    make: Callable[..., pd.DataFrame], tasks: Sequence[Any], shared: tuple[Any, ...], folder: Path, workers: Workers
) -> int:
    numbered = [(folder / PART_NAME.format(number), task) for number, task in enumerate(tasks)]
    return sum(workers.map_anywhere(_write_part, numbered, (make, shared)))


def _write_part(numbered: tuple[Path, Any], job: tuple[Callable[..., pd.DataFrame], tuple[Any, ...]]) -> int:
    (file, task), (make, shared) = numbered, job
    if not file.parent.is_dir():
        raise InputError(f"A worker cannot see {file.parent.parent}. Write to storage that all workers share.")
    with Workers(1) as workers:
        return write_table([make(task, *shared, workers)], file)


def _lists(queries: tuple[Array, Array], recommender: Recommender, n: int, workers: Workers) -> pd.DataFrame:
    return recommender.frame(*queries, n, workers)


def _predictions_of_ids(ids: tuple[Coded, Coded], model: Model, options: Any, workers: Workers) -> pd.DataFrame:
    return prediction_frame(model, *ids, workers, **options)


def _predictions_of_block(
    users: tuple[slice, Array], model: Model, options: Any, rows: SparseRows, item_ids: Array, workers: Workers
) -> pd.DataFrame:
    part = rows.part(users[0])
    ids = Coded(users[1], part.row_numbers()), _some(Coded(item_ids, part.columns), slice(None))
    return _predictions_of_ids(ids, model, options, workers)


def _predictions_of_file(file: PairFiles, model: Model, options: Any, workers: Workers) -> pd.DataFrame:
    frame = _predictions_of_ids(
        read_pairs(file.table(model, workers), model.conventions, workers), model, options, workers
    )
    # One file's ids may all spell integers, and the parts must agree in their types.
    with_text_ids = [members for members in (model.users, model.items) if members.ids.ids.dtype == object]
    return frame.astype({members.side.kind: "string" for members in with_text_ids})


def _some(column: Coded, at: slice) -> Coded:
    """Some rows of a column, with only the ids that they use."""
    codes, used = pd.factorize(column.codes[at])
    return Coded(column.distinct[used], codes.astype("uint32"))
