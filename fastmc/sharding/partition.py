"""Which rows each shard holds."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.runtime.workers import spans
from fastmc.sharding.shard_group import ShardGroup
from fastmc.sharding.worker_memory import check_worker_memory

# Whole arrays come to the caller in pieces, so that it needs little more memory than the arrays themselves.
_ROUNDS = 16  # of a piece for each thread
_PIECE_BYTES = 1 << 20, 1 << 26  # smaller pieces cost a task each, and larger ones gain nothing
_PIECES_AT_ONCE = 2, 8


@dataclass(frozen=True, eq=False)
class Partition:
    """Shard s holds the rows from `cuts[s]` up to `cuts[s + 1]`, and numbers them from 0. It may hold none."""

    group: ShardGroup
    cuts: Array

    @property
    def n_rows(self) -> int:
        return int(self.cuts[-1])

    @property
    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in itertools.pairwise(self.cuts.tolist())]

    def of_subset(self, rows: Array) -> "Partition":
        """For a table of only these ascending rows. Each stays on its shard."""
        return Partition(self.group, rows.searchsorted(self.cuts))

    def check_memory(self, n_bytes: float, bytes_on_each: int, job: str) -> None:
        """Have each worker refuse if its share of `n_bytes`, and `bytes_on_each`, are more than it may use."""
        shares = np.diff(self.cuts) / self.n_rows
        self.group.send(*(partial(check_worker_memory, share * n_bytes + bytes_on_each, job) for share in shares))

    def fetch(self, read: Callable[[Array], Sequence[Array]], rows: Array) -> list[Array]:
        """The arrays that `read` gives for these rows. Each shard calls it with its own."""
        owners = self.cuts.searchsorted(rows, "right") - 1
        return fetch_from_owners(self.group, read, owners, rows - self.cuts[owners])

    def copy_out(self, read: Callable[[slice], Any], write: Callable[[slice, Any], None], n_bytes: int) -> None:
        """Bring all rows to this machine. A shard calls `read` with some of its rows, and `write` gets the result."""
        n_at_once = int(np.clip(self.group.threads.count, *_PIECES_AT_ONCE))
        piece_bytes = np.clip(n_bytes / (_ROUNDS * n_at_once), *_PIECE_BYTES)
        piece_rows = math.ceil(piece_bytes * self.n_rows / n_bytes)
        pieces = [
            (shard, rows) for shard, span in enumerate(self.spans) for rows in spans(span.stop - span.start, piece_rows)
        ]
        pieces.sort(key=lambda piece: piece[1].start)  # the shards take turns
        places = (slice(self.cuts[shard] + rows.start, self.cuts[shard] + rows.stop) for shard, rows in pieces)
        calls = [(shard, partial(read, rows)) for shard, rows in pieces]
        for results in self.group.ask_in_turn(calls, n_at_once):
            self.group.threads.map(lambda pair: write(*pair), [(next(places), result) for result in results])


def fetch_from_owners(
    group: ShardGroup, read: Callable[..., Sequence[Array]], owners: Array, *keys: Array
) -> list[Array]:
    """Each shard calls `read` with the entries of `keys` that it owns. The results have the order of the keys."""
    places = [np.flatnonzero(owners == shard) for shard in range(len(group))]
    answers = group.ask(*(partial(read, *(key[own] for key in keys)) for own in places))
    return in_order(answers, places)


def in_order(answers: Sequence[Sequence[Array]], places: Sequence[Array]) -> list[Array]:
    """Join the arrays of several answers. Each answer's entries go to its places."""
    n_entries = sum(map(len, places))
    results = [np.empty((n_entries, *array.shape[1:]), array.dtype) for array in answers[0]]
    for answer, own in zip(answers, places, strict=True):
        for result, array in zip(results, answer, strict=True):
            result[own] = array
    return results


def rows_of_each(arrays: Sequence[Array], rows: Array | slice) -> list[Array]:
    return [array[rows] for array in arrays]
