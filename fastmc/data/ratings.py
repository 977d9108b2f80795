"""Ratings: one sparse table, by user and by item."""

import copy
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.building import cells_of_table, table_of_dense, table_of_sparse
from fastmc.data.cells import RatingCells
from fastmc.data.columns import OTHER_TIME, PAIR, TRIPLE, Request
from fastmc.data.ids import IdMap, id_list
from fastmc.data.meaning import Meaning
from fastmc.data.rows import ReadableRows
from fastmc.data.splits import latest_share, pairs_between
from fastmc.data.tables import Coded, Table, as_column, as_table
from fastmc.data.values import value_table
from fastmc.errors import InputError, check_choice, check_flag, check_seed, check_whole, shown
from fastmc.runtime.workers import Workers

_LISTED_VALUES = 21


class Ratings:
    """Who rated what, and how. Make one with `read_ratings`, `from_frame`, `from_matrix` or `open_store`.

    Every user and item in it has a rating, and a pair has one at most. Its methods use the threads that it was
    made with, unless they are given `n_jobs`.
    """

    def __init__(self, cells: RatingCells, workers: Workers, value_counts: Array | None = None) -> None:
        self.cells, self.by_item = cells, cells.by_user.transposed(workers)
        self._n_jobs = workers.n_jobs
        if not (self.by_user.counts.all() and self.by_item.counts.all()):
            has_users, has_items = self.by_user.counts > 0, self.by_item.counts > 0
            users, items = IdMap(cells.users.ids[has_users]), IdMap(cells.items.ids[has_items])
            self.cells = replace(cells, users=users, items=items, by_user=self.by_user.compacted(has_items))
            self.by_item = self.by_item.compacted(has_users)
        if value_counts is None:
            codes, size = self.by_user.codes, len(self.values)
            value_counts = np.sum(
                workers.map(lambda at: histogram(codes[at], size), workers.thread_spans(len(self))), 0
            )
        self.value_counts: Array = value_counts  # how often each of `values` occurs

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        user: Hashable | None = None,
        item: Hashable | None = None,
        rating: Hashable | None = None,
        time: Hashable | None = None,
        likes: Iterable[Any] | None = None,
        dislikes: Iterable[Any] | None = None,
        missing: Iterable[Any] | None = None,
        n_jobs: int | None = None,
    ) -> "Ratings":
        """Ratings from a pandas, Polars or Arrow table with a row a rating.

        `user`, `item`, `rating` and `time` name columns whose names do not speak for themselves. `likes` and
        `dislikes` list the codes that stand for each, and `missing` those that are no rating.
        """
        given = {"user": user, "item": item, "rating": rating, "time": time}
        request = Request(TRIPLE, given, Meaning(likes, dislikes, missing))
        with Workers(n_jobs) as workers:
            return cls(cells_of_table(as_table(frame), request, workers), workers)

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        likes: Iterable[Any] | None = None,
        dislikes: Iterable[Any] | None = None,
        missing: Iterable[Any] | None = None,
        n_jobs: int | None = None,
    ) -> "Ratings":
        """Ratings from a users-by-items frame or array, where NaN is unrated, or a sparse matrix's entries."""
        table = table_of_sparse(matrix) if scipy.sparse.issparse(matrix) else table_of_dense(matrix)
        return cls.from_frame(table, likes=likes, dislikes=dislikes, missing=missing, n_jobs=n_jobs)

    @property
    def users(self) -> IdMap:
        return self.cells.users

    @property
    def items(self) -> IdMap:
        return self.cells.items

    @property
    def by_user(self) -> ReadableRows:
        return self.cells.by_user

    @property
    def values(self) -> Array:
        """The distinct ratings, ascending. The parts of a split keep those of the whole."""
        return self.cells.values

    def __len__(self) -> int:
        return self.by_user.n_cells

    def __repr__(self) -> str:
        return f"<Ratings: {self.summary()}>"

    def summary(self) -> str:
        """The size, the columns and codes that were taken, the count of each value, and what was set aside."""
        return self.summary_with(self.cells.origin)

    def summary_with(self, origin: str) -> str:
        """The summary, with this description of the file and columns. An empty one is left out."""
        lines = [f"{len(self):,} ratings by {len(self.users):,} users of {len(self.items):,} items"]
        if origin:
            lines.append(f"read {origin}")
        if codes := str(self.cells.meaning):
            lines.append(f"codes: {codes}")
        lines.append(f"values: {counted(self.values, self.value_counts)}")
        if self.cells.n_repeated:
            lines.append(f"{self.cells.n_repeated:,} replaced by a later rating of the same pair")
        if self.cells.n_empty:
            lines.append(f"{self.cells.n_empty:,} empty or missing, left out")
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        """The columns user, item and rating, in order of user and item."""
        rows = self.by_user
        columns = (
            self.users.ids.repeat(rows.counts),
            recoded(rows.columns, self.items.ids),
            recoded(rows.codes, self.values),
        )
        return pd.DataFrame(dict(zip(TRIPLE, columns, strict=True)), copy=False)

    def split(
        self,
        test: float = 0.05,
        random_state: int | None = 0,
        *,
        by: Literal["random", "time"] = "random",
        n_jobs: int | None = None,
    ) -> "tuple[Ratings, Ratings]":
        """Training and test ratings, with about the share `test` in the second.

        A random split depends on the pair and the seed alone, so a pair stays on its side as the data grows.
        A split by time holds out the newest ratings.
        """
        check_choice("by", by, ("random", "time"))
        if not isinstance(test, Real) or not 0 < test < 1:
            raise InputError(f"test must be a share between 0 and 1, not {shown(test)}.")
        seed = check_seed(random_state)
        with self._workers(n_jobs) as workers:
            if by == "time":
                return self._parted(latest_share(self.cells, test), workers)
            return self._parted(pairs_between(self.cells, 0, test, seed, workers), workers)

    def folds(
        self, count: int = 5, random_state: int | None = 0, *, n_jobs: int | None = None
    ) -> "Iterator[tuple[Ratings, Ratings]]":
        """`count` random splits, whose test parts hold each rating once."""
        count, seed = check_whole("The number of folds", count, 2), check_seed(random_state)

        def fold(number: int) -> "tuple[Ratings, Ratings]":
            with self._workers(n_jobs) as workers:
                held_out = pairs_between(self.cells, number / count, (number + 1) / count, seed, workers)
                return self._parted(held_out, workers)

        return map(fold, range(count))

    def without(
        self, *, users: Any = (), items: Any = (), allow_unknown: bool = False, n_jobs: int | None = None
    ) -> "Ratings":
        """These ratings, less all those of the given users and items. An id that is not among them is an error."""
        check_flag("allow_unknown", allow_unknown)
        with self._workers(n_jobs) as workers:
            keep = np.repeat(_spared(self.users, users, "user", allow_unknown, workers), self.by_user.counts)
            keep &= recoded(self.by_user.columns, _spared(self.items, items, "item", allow_unknown, workers))
            if not keep.any():
                raise InputError("No ratings are left without these users and items.")
            return self._select(keep, workers)

    def explained(self, meaning: Meaning, workers: Workers) -> "Ratings":
        """These ratings under a model's codes for likes and dislikes, unless they were read under some already."""
        labels, own = self.cells.labels, self.cells.meaning
        has_words = labels is not None and labels.dtype == object
        if own.likes is not None or own.synonyms or (meaning.likes is None and not (has_words and meaning.synonyms)):
            return self
        column = Coded(self.values if labels is None else labels, np.flatnonzero(self.value_counts))
        values, table, labels = value_table(column, meaning, lambda _: "The ratings, by the model's codes")
        counts = np.bincount(table, self.value_counts, len(values))[: len(values)].astype(np.int64)
        explained = copy.copy(self)
        explained.by_item, explained.value_counts = self.by_item.recoded(table), counts
        explained.cells = replace(
            self.cells, by_user=self.by_user.recoded(table), values=values, labels=labels, meaning=meaning
        )
        return explained

    def _workers(self, n_jobs: int | None) -> Workers:
        return Workers(self._n_jobs if n_jobs is None else n_jobs)

    def _parted(self, held_out: Array, workers: Workers) -> "tuple[Ratings, Ratings]":
        if held_out.all() or not held_out.any():
            raise InputError(
                f"This split of {len(self):,} ratings leaves none to {'train' if held_out.any() else 'test'} on. "
                "Use more ratings, or another share."
            )
        return self._select(~held_out, workers), self._select(held_out, workers)

    def _select(self, keep: Array, workers: Workers) -> "Ratings":
        times = None if self.cells.times is None else self.cells.times[keep]
        part = replace(self.cells, by_user=self.by_user.select(keep), time_column=times, n_repeated=0, n_empty=0)
        return Ratings(part, workers)


def _spared(known: IdMap, named: Any, kind: str, allow_unknown: bool, workers: Workers) -> Array:
    """Marks the known ids that are not named."""
    ids = id_list(named, kind, f"{kind}s", workers)
    ids_used = ids.distinct[np.unique(ids.codes)]
    rows = known.rows_of(ids_used)
    if (rows < 0).any() and not allow_unknown:
        raise InputError(
            f"The {kind} {shown(ids_used[rows < 0][0])} has no ratings here; the ids look like "
            f"{shown(known.ids[0])}. Check the spelling, or pass allow_unknown=True."
        )
    spared = np.ones(len(known), bool)
    spared[rows[rows >= 0]] = False
    return spared


def as_ratings(data: Any, y: Any, request: Request, workers: Workers) -> Ratings:
    """Whatever `fit` takes, as Ratings."""
    if y is None and isinstance(data, Ratings):
        return data.explained(request.meaning, workers)
    return Ratings(cells_of_table(rating_table(data, y, request), request, workers), workers)


def rating_table(data: Any, y: Any, request: Request) -> Table:
    """Whatever `fit` takes, as a table. `y` holds the ratings of two columns of ids."""
    if isinstance(data, Ratings) or scipy.sparse.issparse(data):
        if y is not None:
            raise InputError("y goes with two columns of ids. Ratings and sparse matrices hold their own ratings.")
        return as_table(data.to_frame()) if isinstance(data, Ratings) else table_of_sparse(data)
    table = as_table(data)
    if y is None:
        return table
    ratings, found = as_column(y), table.find(replace(request, roles=PAIR))
    if len(ratings) != len(table):
        raise InputError(f"There are {len(table):,} pairs but {len(ratings):,} ratings in y.")
    roles = [role for role in (*PAIR, "time", OTHER_TIME) if role in found]
    names = [name if isinstance(name := table.names[found[role]], str) else role for role in roles]
    return Table([*names, "rating"], [*(table.columns[found[role]] for role in roles), ratings])


def counted(values: Array, counts: Array) -> str:
    """Each value with its count, or the range where there are too many to list."""
    if len(values) > _LISTED_VALUES:
        return f"{len(values):,} distinct, from {shown(values[0])} to {shown(values[-1])}"
    return ", ".join(f"{shown(value)} ({count:,})" for value, count in zip(values, counts, strict=True))
