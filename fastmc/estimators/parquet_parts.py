"""Predictions and lists as a folder of Parquet files. Threads, or a cluster's workers, each write some parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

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
from fastmc.ranking.recommender import ListRequest
from fastmc.ranking.remote_recommender import RemoteRecommender, UserBatch
from fastmc.ranking.user_rows import UserRows, has_separate_users, items_side
from fastmc.runtime.locations import FilePath, Place, as_place, resolved
from fastmc.runtime.workers import Workers, spans
from fastmc.sharding.dask_workers import DaskWorkers

Task = TypeVar("Task")

_ROWS_PER_PART = 1 << 20  # larger parts need more memory on each thread; smaller ones make more files
_USERS_IN_FLIGHT = 1 << 23  # a cluster's scheduler holds about 150 bytes for each; fewer would make more files
_FEWEST_USERS_PER_PART = 4096


def write_lists(request: ListRequest, folder: FilePath, overwrite: bool, workers: Workers) -> int:
    """Write a part for each batch of users. Returns the number of rows."""
    with output_parts(folder, overwrite) as scratch:
        if isinstance(workers, DaskWorkers) and has_separate_users(request.recommender.model):
            batches = _Mapped(partial(UserBatch.of, request), _cluster_batches(request, workers))
            return _write_parts(RemoteRecommender(request, workers).frame_of, batches, scratch, workers)
        return _write_parts(request.frame, request.batches, scratch, workers)


def _cluster_batches(request: ListRequest, workers: DaskWorkers) -> list[slice]:
    """The usual batches, or smaller ones if the cluster has many threads."""
    n_users = len(request.user_rows)
    size = max(workers.task_size(n_users, _USERS_IN_FLIGHT), _FEWEST_USERS_PER_PART)
    return request.batches if request.batches[0].stop <= size else spans(n_users, size)


def write_predictions(
    model: Model, pairs: Any, options: dict[str, Any], folder: FilePath, overwrite: bool, workers: Workers
) -> int:
    """Write a part for each file, each block of a store, or each million rows of a table. Returns the number of rows.

    `options` are the last arguments of `prediction_frame`.
    """
    if are_paths(pairs) and pairs not in ([], ()):  # an empty list is a table without rows
        store = named_store(pairs)
        pairs = PairFiles(pairs) if store is None else open_store(store)
    inputs = _absolute_parts(pairs) if isinstance(pairs, PairFiles) else []

    # Only what predictions need is sent to a cluster. The users of a file are not known before it is read.
    sends_users = isinstance(workers, DaskWorkers) and has_separate_users(model) and not inputs
    predictor = _PartPredictor(items_side(model) if sends_users else _without_lists(model), options)

    def users_among(ids: Array) -> UserRows | None:
        return UserRows.among(model, ids) if sends_users else None

    with output_parts(folder, overwrite, list(map(as_place, inputs))) as scratch:
        if isinstance(pairs, PairFiles):
            dialect = replace(pairs.dialect, is_shared=len(inputs) > 1)
            files = [replace(pairs, paths=part, dialect=dialect) for part in inputs]
            return _write_parts(predictor.of_file, files, scratch, workers)
        if isinstance(pairs, Ratings) and pairs.by_user.is_stored:
            ids = pairs.users.ids
            blocks = _Mapped(lambda rows: _Block(rows, ids[rows], users_among(ids[rows])), pairs.by_user.blocks)
            stored = _StoredPairs(pairs.by_user, pairs.items.ids)
            return _write_parts(partial(predictor.of_block, stored), blocks, scratch, workers)
        users, items = read_pairs(pairs, model.conventions, workers)

        def pairs_in(rows: slice) -> _Pairs:
            part = _part_of(users, rows)
            return _Pairs(part, _part_of(items, rows), users_among(part.distinct))

        parts = _Mapped(pairs_in, spans(len(users), _ROWS_PER_PART) or [slice(0)])
        return _write_parts(predictor.of_pairs, parts, scratch, workers)


def _without_lists(model: Model) -> Model:
    history = model.history if model.is_corrected else None
    return replace(model, history=history, known_pattern=None, times=None, picks=Picks.none(), fold_state=None)


class _Pairs(NamedTuple):
    users: Coded
    items: Coded
    user_rows: UserRows | None = None  # None if the model has all its users


class _Block(NamedTuple):
    """Consecutive users of a store."""

    rows: slice
    user_ids: Array
    user_rows: UserRows | None


@dataclass(frozen=True)
class _StoredPairs:
    by_user: ReadableRows
    item_ids: Array

    def __reduce__(self) -> Any:
        """A worker opens the store itself."""
        return _open_pairs, (self.by_user.opener(), self.item_ids)


def _open_pairs(open_rows: Callable[[], ReadableRows], item_ids: Array) -> _StoredPairs:
    return _StoredPairs(open_rows(), item_ids)


@dataclass(frozen=True)
class _PartPredictor:
    """Makes the predictions of one part, from each kind of input."""

    model: Model
    options: dict[str, Any]

    def of_pairs(self, pairs: _Pairs, workers: Workers) -> pd.DataFrame:
        model = self.model if pairs.user_rows is None else pairs.user_rows.in_place_of_users(self.model)
        return prediction_frame(model, pairs.users, pairs.items, workers, **self.options)

    def of_block(self, stored: _StoredPairs, block: _Block, workers: Workers) -> pd.DataFrame:
        cells = stored.by_user.part(block.rows)
        users = Coded(block.user_ids, cells.row_numbers())
        items = _part_of(Coded(stored.item_ids, cells.columns), slice(None))
        return self.of_pairs(_Pairs(users, items, block.user_rows), workers)

    def of_file(self, file: PairFiles, workers: Workers) -> pd.DataFrame:
        conventions = self.model.conventions
        table = file.table(conventions, workers)
        frame = self.of_pairs(_Pairs(*read_pairs(table, conventions, workers)), workers)
        # The ids of one file may all spell integers, but the parts must agree in their types.
        populations = {"user": self.model.users, "item": self.model.items}
        text_columns = [name for name, population in populations.items() if population.ids.ids.dtype == object]
        return frame.astype(dict.fromkeys(text_columns, "string"))


@dataclass(frozen=True)
class _Mapped(Sequence[Task]):
    """Tasks that are made only when they are due, so that few are in memory at once."""

    make: Callable[[Any], Task]
    keys: Sequence[Any]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, number: Any) -> Any:
        return self.make(self.keys[number])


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
    files_and_tasks = _Mapped(lambda number: (folder / PART_NAME.format(number), tasks[number]), range(len(tasks)))
    return sum(workers.map_anywhere(_write_part, files_and_tasks, make_frame))


def _write_part(file_and_task: tuple[Place, Task], make_frame: Callable[[Task, Workers], pd.DataFrame]) -> int:
    file, task = file_and_task
    scratch_folder = file.parent
    if not scratch_folder.is_dir():
        raise InputError(f"A worker cannot see {scratch_folder.parent}. Write to storage that all workers share.")
    with Workers(1) as workers:
        return write_table([make_frame(task, workers)], file)
