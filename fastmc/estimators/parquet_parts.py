"""Predictions and lists as a folder of Parquet files. Threads, or a cluster's workers, each write some parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.coding import Coded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.estimators.predictions import prediction_frame
from fastmc.factors.model import Model
from fastmc.io.pair_files import PairFiles
from fastmc.io.queries import read_pairs
from fastmc.io.readers.input_paths import STANDARD_INPUT, Part, are_paths, named_store, table_parts
from fastmc.io.store.contents import open_store
from fastmc.io.writers.output_kinds import PART_NAME
from fastmc.io.writers.outputs import output_parts
from fastmc.io.writers.result_tables import write_table
from fastmc.picks.holder import Picks
from fastmc.ranking.recommender import ListRequest, Recommender
from fastmc.runtime.locations import FilePath, Place, as_place, resolved
from fastmc.runtime.workers import Workers, spans

Task = TypeVar("Task")

_ROWS_PER_PART = 1 << 20  # larger parts need more memory on each thread; smaller ones make more files


def write_lists(request: ListRequest, folder: FilePath, overwrite: bool, workers: Workers) -> int:
    """Write a part for each batch of users. Returns the number of rows."""
    batches = [(request.user_ids[batch], request.user_rows[batch]) for batch in request.batches]
    with output_parts(folder, overwrite) as scratch:
        return _write_parts(partial(_lists_of_batch, request.recommender, request.n), batches, scratch, workers)


def write_predictions(
    model: Model, pairs: Any, options: dict[str, Any], folder: FilePath, overwrite: bool, workers: Workers
) -> int:
    """Write a part for each file, each block of a store, or each million rows of a table. Returns the number of rows.

    `options` are the last arguments of `prediction_frame`.
    """
    # Only what predictions need is sent to a cluster.
    history = model.history if model.is_corrected else None
    factors = replace(model, history=history, known_pattern=None, times=None, picks=Picks.none(), fold_state=None)
    predictor = _PartPredictor(factors, options)
    if are_paths(pairs) and pairs not in ([], ()):  # an empty list is a table without rows
        store = named_store(pairs)
        pairs = PairFiles(pairs) if store is None else open_store(store)
    inputs = _absolute_parts(pairs) if isinstance(pairs, PairFiles) else []

    with output_parts(folder, overwrite, list(map(as_place, inputs))) as scratch:
        if isinstance(pairs, PairFiles):
            dialect = replace(pairs.dialect, is_shared=len(inputs) > 1)
            files = [replace(pairs, paths=part, dialect=dialect) for part in inputs]
            return _write_parts(predictor.of_file, files, scratch, workers)
        if isinstance(pairs, Ratings) and pairs.by_user.is_stored:
            blocks = [(block, pairs.users.ids[block]) for block in pairs.by_user.blocks]
            return _write_parts(partial(predictor.of_block, pairs.by_user, pairs.items.ids), blocks, scratch, workers)
        users, items = read_pairs(pairs, model.conventions, workers)
        row_ranges = spans(len(users), _ROWS_PER_PART) or [slice(0)]
        parts = [(_part_of(users, rows), _part_of(items, rows)) for rows in row_ranges]
        return _write_parts(predictor.of_pairs, parts, scratch, workers)


@dataclass(frozen=True)
class _PartPredictor:
    """Makes the predictions of one part, from each kind of input."""

    model: Model
    options: dict[str, Any]

    def of_pairs(self, pairs: tuple[Coded, Coded], workers: Workers) -> pd.DataFrame:
        users, items = pairs
        return prediction_frame(self.model, users, items, workers, **self.options)

    def of_block(
        self, by_user: ReadableRows, item_ids: Array, block: tuple[slice, Array], workers: Workers
    ) -> pd.DataFrame:
        rows, user_ids = block
        cells = by_user.part(rows)
        users = Coded(user_ids, cells.row_numbers())
        items = _part_of(Coded(item_ids, cells.columns), slice(None))
        return self.of_pairs((users, items), workers)

    def of_file(self, file: PairFiles, workers: Workers) -> pd.DataFrame:
        conventions = self.model.conventions
        table = file.table(conventions, workers)
        frame = self.of_pairs(read_pairs(table, conventions, workers), workers)
        # The ids of one file may all spell integers, but the parts must agree in their types.
        populations = {"user": self.model.users, "item": self.model.items}
        text_columns = [name for name, population in populations.items() if population.ids.ids.dtype == object]
        return frame.astype(dict.fromkeys(text_columns, "string"))


def _lists_of_batch(recommender: Recommender, n: int, batch: tuple[Array, Array], workers: Workers) -> pd.DataFrame:
    user_ids, user_rows = batch
    return recommender.frame(user_ids, user_rows, n, workers)


def _absolute_parts(files: PairFiles) -> list[Part]:
    """Each file, under a name that a cluster's worker can find."""
    parts = table_parts(files.paths)
    if any(part.name == STANDARD_INPUT for part in parts):
        raise InputError("A folder of predictions has a part for each input file. Name files, not standard input.")
    return [replace(part, name=str(resolved(part.name))) for part in parts]


def _part_of(column: Coded, rows: slice) -> Coded:
    """Some rows of a column, with only the ids that they use."""
    codes, used = pd.factorize(column.codes[rows])
    return Coded(column.distinct[used], codes.astype(np.uint32))


def _write_parts(
    make_frame: Callable[[Task, Workers], pd.DataFrame], tasks: Sequence[Task], folder: Place, workers: Workers
) -> int:
    """Write the frame of each task to its own file. `make_frame` is sent to each worker of a cluster only once."""
    files_and_tasks = [(folder / PART_NAME.format(number), task) for number, task in enumerate(tasks)]
    return sum(workers.map_anywhere(_write_part, files_and_tasks, make_frame))


def _write_part(file_and_task: tuple[Place, Task], make_frame: Callable[[Task, Workers], pd.DataFrame]) -> int:
    file, task = file_and_task
    scratch_folder = file.parent
    if not scratch_folder.is_dir():
        raise InputError(f"A worker cannot see {scratch_folder.parent}. Write to storage that all workers share.")
    with Workers(1) as workers:
        return write_table([make_frame(task, workers)], file)
