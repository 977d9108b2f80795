"""A sparse table whose cells stay on a cluster's workers, seen by its rows or by its columns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.runtime.workers import Pass, Workers
from fastmc.sharding.partition import Partition, fetch_from_owners
from fastmc.sharding.shard_group import Kept
from fastmc.sharding.shard_table import ShardTable
from fastmc.sharding.sharded_array import ShardedArray

_THREADS = Workers(1)  # on a worker, any `Workers` becomes that worker's threads


class ShardedTable(ReadableRows):
    """This machine knows only the number of cells in each row. It can ask for a few cells, and for passes."""

    is_stored = False

    def __init__(self, indptr: Array, n_columns: int, kept: Kept) -> None:
        self.indptr = indptr
        self.n_columns = n_columns
        self.kept: Any = kept  # on a worker, it becomes a `ShardTable`

    def _on_workers(self, *_: Any) -> NoReturn:
        raise TypeError("These ratings are on a cluster's workers. Read them with a pass.")

    columns = codes = property(_on_workers)
    recoded = grown = holding = find = checksums = opener = _on_workers  # type: ignore[assignment]

    def _places(self, places: slice | Array) -> Array:
        return np.arange(*places.indices(self.n_cells)) if isinstance(places, slice) else places


class ShardedRows(ShardedTable):
    """Each shard holds some of the rows, and passes over them write sharded arrays."""

    def __init__(self, partition: Partition, indptr: Array, n_columns: int, kept: Kept) -> None:
        super().__init__(indptr, n_columns, kept)
        self.partition = partition

    @classmethod
    def of(cls, rows: ReadableRows, partition: Partition) -> "ShardedRows":
        """The workers read stored rows themselves, and are sent any others."""
        calls = []
        for span in partition.spans:
            opener = rows.opener(span)
            calls.append(partial(ShardTable, rows.part(span)) if opener is None else partial(ShardTable, opener, span))
        return cls(partition, rows.indptr, rows.n_columns, partition.group.keep(*calls))

    def derived(
        self, partition: Partition, n_columns: int, make: Callable[..., SparseRows], *arguments: Any
    ) -> "ShardedRows":
        """The table that `make(rows, *arguments)` builds from each shard's rows."""
        kept: Any = partition.group.keep(partial(_derived_table, make, self.kept, *arguments))
        counts = np.concatenate(partition.group.ask(partial(_short_counts, kept)))
        return ShardedRows(partition, offsets(counts.astype(np.int64)), n_columns, kept)

    def row_counts(self) -> ShardedArray:
        """`counts`, on the workers."""
        kept = self.partition.group.keep(partial(ShardTable.row_counts, self.kept))
        return ShardedArray(self.partition, kept, self.counts[:0])

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        places = self._places(places)
        order = np.argsort(places, kind="stable")
        by_cell = Partition(self.partition.group, self.indptr[self.partition.cuts])
        columns, codes = by_cell.fetch(partial(ShardTable.cells, self.kept, _THREADS), places[order])
        restored = np.argsort(order)
        return columns[restored], codes[restored]

    def transposed(self, workers: Workers) -> "ShardedColumns":
        counts = np.empty(self.n_columns, np.int64)
        self.partition.group.add_up(partial(ShardTable.column_counts, self.kept), counts)
        return ShardedColumns(self, offsets(counts))

    def apply(self, work: Pass) -> None:
        self.partition.group.send(self._call(work))

    def over(self, work: Pass) -> list[Any]:
        group = self.partition.group
        call = self._call(work)
        if work.updated or work.filled:
            call = partial(list, group.keep(call))
        return [result for results in group.ask(call) for result in results]

    def _call(self, work: Pass) -> Callable[[], Any]:
        if not all(isinstance(array, ShardedArray) for array in (*work.updated, *work.filled)):
            raise TypeError("A pass over sharded rows writes only sharded arrays.")
        work = work._replace(given=tuple(ShardedArray.of(array, self.partition) for array in work.given))
        return partial(Workers.over, _THREADS, self.kept, work)

    def __reduce__(self) -> Any:
        """On a worker, a table that was sent there becomes that shard's rows."""
        return ShardTable.in_memory, (self.kept,)


class ShardedColumns(ShardedTable):
    """The transpose of `ShardedRows`. Each shard holds some cells of every row.

    So a pass must be a sum over the cells: each shard fills the array from its own, and the arrays are added up.
    """

    def __init__(self, by_row: ShardedRows, indptr: Array) -> None:
        super().__init__(indptr, by_row.n_rows, by_row.kept)
        self._by_row = by_row
        self._partition = by_row.partition

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        places = self._places(places)
        group = self._partition.group
        rows = self.indptr.searchsorted(places, "right") - 1
        ranks = places - self.indptr[rows]
        distinct, inverse = np.unique(rows, return_inverse=True)
        counts = np.array(group.ask(partial(ShardTable.column_counts, self.kept, distinct)))[:, inverse]
        ends = counts.cumsum(axis=0)
        owners = (ends <= ranks).sum(axis=0)
        ranks -= (ends - counts)[owners, np.arange(len(places))]
        read = partial(ShardTable.column_cells, self.kept, _THREADS)
        columns, codes = fetch_from_owners(group, read, owners, rows, ranks)
        return columns + self._partition.cuts[owners].astype(np.uint32), codes

    def transposed(self, workers: Workers) -> ShardedRows:
        return self._by_row

    def apply(self, work: Pass) -> None:
        (out,) = work.filled
        call = partial(ShardTable.sum_over_columns, self.kept, self._for_shards(work), out.shape[1:], _THREADS)
        self._partition.group.add_up(call, out)

    def over(self, work: Pass) -> list[Any]:
        """There is a result for each block of each shard."""
        if work.filled:
            raise TypeError("A pass over sharded columns gives results or fills an array, but not both.")
        call = partial(ShardTable.over_columns, self.kept, self._for_shards(work), _THREADS)
        return [result for results in self._partition.group.ask(call) for result in results]

    def _for_shards(self, work: Pass) -> Pass:
        if work.updated:
            raise TypeError("A pass over sharded columns can only add up.")
        partners = tuple(ShardedArray.of(array, self._partition) for array in work.partners)
        return work._replace(filled=(), partners=partners)


def _derived_table(make: Callable[..., SparseRows], table: ShardTable, *arguments: Any) -> ShardTable:
    return ShardTable(make(table, *arguments))


def _short_counts(table: ShardTable) -> Array:
    return table.row_counts().astype(np.uint32)
