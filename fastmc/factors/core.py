"""The core of a long-tailed table: its busy rows, and a sample of its thin ones.

A thin row says little about the others, and costs as much in each sweep as twenty ratings. So the solver fits only the
core, and `tail` then adds the other rows. The sample lets the prior learn what thin rows are like.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.factors.pattern_rows import LEFT_OUT, keep_cells
from fastmc.runtime.workers import Pass, Workers
from fastmc.sharding.placement import beside
from fastmc.sharding.sharded_rows import ShardedRows

_BUSY = 10  # ratings; a higher number makes the core smaller, and its factors less exact
_LEAST_SHARE_OF_RATINGS = 0.25  # fewer ratings count as busy until the core holds this much
_THIN_SAMPLE = 12_000  # rows of each side; a side with fewer thin rows is in the core as a whole

_RATINGS_PER_ROW = 20  # what a row costs a sweep, with its prior
_MAX_SHARE_OF_WORK = 0.6  # a larger core would not pay for adding the tail


class Core(NamedTuple):
    """The rows of each side that are in the core, in ascending order."""

    users: Array
    items: Array

    def rows(self, kind: Kind) -> Array:
        return self.users if kind == "user" else self.items


def find_core(user_counts: Array, item_counts: Array) -> Core | None:
    """None if the core would be most of the table. It depends only on the counts."""
    if max(len(user_counts), len(item_counts)) <= _THIN_SAMPLE:
        return None
    n_ratings = int(user_counts.sum())
    for busy in range(_BUSY, 0, -1):
        core = Core(_core_rows(user_counts, busy), _core_rows(item_counts, busy))
        # This is the share of the ratings if users choose their items by popularity alone.
        share = user_counts[core.users].sum() / n_ratings * item_counts[core.items].sum() / n_ratings
        if share >= _LEAST_SHARE_OF_RATINGS:
            break
    work = n_ratings + _RATINGS_PER_ROW * (len(user_counts) + len(item_counts))
    core_work = share * n_ratings + _RATINGS_PER_ROW * (len(core.users) + len(core.items))
    return core if core_work < _MAX_SHARE_OF_WORK * work else None


def cut_out_core(
    by_user: ReadableRows, by_item: ReadableRows, core: Core, workers: Workers
) -> tuple[ReadableRows, ReadableRows]:
    """The core by user and by item. It lies in memory, or with a sharded table on the workers."""
    if isinstance(by_item, ShardedRows):
        return cut_out_core(by_item, by_user, Core(core.items, core.users), workers)[::-1]
    arguments = core_mask(by_user, core.users), core.items, workers
    if isinstance(by_user, ShardedRows):
        rows = by_user.derived(by_user.partition.of_subset(core.users), len(core.items), _cut_out, *arguments)
        return rows, rows.transposed(workers)
    return _cut_out(by_user, *arguments), _cut_out(by_item, core_mask(by_item, core.items), core.users, workers)


def core_mask(ratings: ReadableRows, core_rows: Array) -> Array:
    """Marks the rows of the core."""
    is_in_core = np.zeros(ratings.n_rows, bool)
    is_in_core[core_rows] = True
    return beside(ratings, is_in_core)


def _cut_out(ratings: ReadableRows, is_kept: Array, columns: Array, workers: Workers) -> SparseRows:
    """The table of the marked rows and of these columns by itself, in memory."""
    work = Pass(_cut_out_of_block, given=(is_kept,), partners=(renumbering(columns, ratings.n_columns),))
    parts = workers.over(ratings, work) or [work.run(ratings.part(slice(0, 0)), slice(0, 0))]  # a shard may be empty
    counts, kept_columns, codes = map(np.concatenate, zip(*parts, strict=True))
    return SparseRows(offsets(counts), kept_columns, codes, len(columns))


def renumbering(kept: Array, size: int) -> Array:
    """For each number below `size`, its place in `kept`, or LEFT_OUT."""
    places = np.full(size, LEFT_OUT)
    places[kept] = np.arange(len(kept), dtype=np.uint32)
    return places


def kept_cells(block: SparseRows, rows: Array, new_columns: Array) -> tuple[Array, Array, Array]:
    """The `indptr`, the columns and the codes of these rows, without the columns that are left out."""
    indptr = np.empty(len(rows) + 1, np.int64)
    columns = np.empty_like(block.columns)
    codes = np.empty_like(block.codes)
    cells = read_only(block.indptr), read_only(block.columns), read_only(block.codes)
    keep_cells(*cells, rows, read_only(new_columns), indptr, columns, codes)
    return indptr, columns[: indptr[-1]].copy(), codes[: indptr[-1]].copy()


def _cut_out_of_block(block: SparseRows, is_kept: Array, new_columns: Array) -> tuple[Array, Array, Array]:
    indptr, columns, codes = kept_cells(block, np.flatnonzero(is_kept), new_columns)
    return np.diff(indptr), columns, codes


def _core_rows(counts: Array, busy: int) -> Array:
    is_in_core = counts >= busy
    thin_rows = np.flatnonzero(~is_in_core)
    sample_size = min(_THIN_SAMPLE, len(thin_rows))
    is_in_core[thin_rows[np.arange(sample_size) * len(thin_rows) // max(sample_size, 1)]] = True
    return np.flatnonzero(is_in_core)
