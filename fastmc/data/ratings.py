"""Ratings: one sparse table, by user and by item."""

import copy
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.building import cells_of_table
from fastmc.data.cells import RatingCells
from fastmc.data.columns import Request, matrix_roles
from fastmc.data.ids import IdMap
from fastmc.data.marks import Marks
from fastmc.data.matrix_tables import table_of_matrix
from fastmc.data.meaning import Meaning
from fastmc.data.rating_parts import PartsMixin
from fastmc.data.rereading import reread
from fastmc.data.rows import ReadableRows
from fastmc.data.summary import summary_of
from fastmc.data.tables import as_table
from fastmc.data.times import times_as_read
from fastmc.runtime.workers import Workers


class Ratings(PartsMixin):
    """Who rated what, and how. Make one with `read_ratings`, `from_frame`, `from_matrix` or `open_store`.

    Every user and item in it has a rating, and a pair has at most one. `len` counts the ratings. Its methods use
    the number of threads that it was made with, unless they are given `n_jobs`.

    Attributes
    ----------
    users, items : IdMap
        The ids. `len` counts them, and `.ids` is their array.
    values : ndarray
        The distinct ratings, ascending. In implicit data, a pair's value is its number of clicks.
    value_counts : ndarray
        How often each of `values` occurs.
    is_implicit : bool
        Whether this is implicit data: clicks, purchases or the like.
    """

    def __init__(self, cells: RatingCells, workers: Workers, value_counts: Array | None = None) -> None:
        super().__init__(cells, workers)
        self.by_item = cells.by_user.transposed(workers)
        self._drop_unrated_ids()
        self.value_counts: Array = self._count_values(workers) if value_counts is None else value_counts

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        implicit: bool = False,
        user: Hashable | None = None,
        item: Hashable | None = None,
        rating: Hashable | None = None,
        count: Hashable | None = None,
        time: Hashable | None = None,
        time_format: str | None = None,
        likes: Iterable[Any] | None = None,
        dislikes: Iterable[Any] | None = None,
        missing: Iterable[Any] | None = None,
        levels: Iterable[Any] | None = None,
        n_jobs: int | None = None,
    ) -> "Ratings":
        """Make ratings from a table with one row for each rating.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
            The ratings. A pandas frame or Series may hold ids in its index.
        implicit : bool, default=False
            Whether each row is a click, a purchase or the like. Repeats and counts of a pair are then added up.
        user, item, rating, count, time : str or int, optional
            A column's name, or its position from 0. By default, the columns are found by their names.
        time_format : str, optional
            How times in text are written, in the codes of `strptime`, such as "%d/%m/%Y". By default, it is found.
        likes, dislikes, missing : scalar or list, optional
            The codes that stand for a like, for a dislike, and for no rating.
        levels : list, optional
            The words of a scale, from worst to best. They are read as 1, 2, 3 and so on.
        n_jobs : int, optional
            The number of threads. By default, one for each core.

        Returns
        -------
        Ratings
        """
        named = {"user": user, "item": item, "rating": rating, "count": count, "time": time}
        meaning = Meaning(likes, dislikes, missing, levels, is_implicit=implicit)
        request = Request.for_fitting(meaning, named, time_format)
        with Workers(n_jobs) as workers:
            return cls(cells_of_table(as_table(frame, request), request, workers), workers)

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        implicit: bool = False,
        likes: Iterable[Any] | None = None,
        dislikes: Iterable[Any] | None = None,
        missing: Iterable[Any] | None = None,
        levels: Iterable[Any] | None = None,
        n_jobs: int | None = None,
    ) -> "Ratings":
        """Make ratings from a matrix with one row for each user and one column for each item.

        Parameters
        ----------
        matrix : frame, array or SciPy sparse matrix
            In a frame or array, NaN means no rating. In a sparse matrix, every stored entry is a rating, even a 0.
            A fill value is none, and nor is a 0 in the formats BSR and DIA, which pad with zeros.
        implicit : bool, default=False
            Whether the cells count clicks, purchases or the like. A 0 is then none.
        likes, dislikes, missing : scalar or list, optional
            The codes that stand for a like, for a dislike, and for no rating.
        levels : list, optional
            The words of a scale, from worst to best. They are read as 1, 2, 3 and so on.
        n_jobs : int, optional
            The number of threads. By default, one for each core.

        Returns
        -------
        Ratings
        """
        meaning = Meaning(likes, dislikes, missing, levels, is_implicit=implicit)
        request = Request.for_fitting(meaning, {role: role for role in matrix_roles(meaning)}, None)
        with Workers(n_jobs) as workers:
            table = table_of_matrix(matrix, request.meaning, workers)
            return cls(cells_of_table(table, request, workers), workers)

    @property
    def users(self) -> IdMap:
        """The users' ids."""
        return self.cells.users

    @property
    def items(self) -> IdMap:
        """The items' ids."""
        return self.cells.items

    @property
    def by_user(self) -> ReadableRows:
        return self.cells.by_user

    @property
    def values(self) -> Array:
        """The distinct ratings, ascending. The parts of a split keep those of the whole."""
        return self.cells.values

    @property
    def is_implicit(self) -> bool:
        """Whether this is implicit data: clicks, purchases or the like."""
        return self.cells.is_implicit

    def __len__(self) -> int:
        return self.by_user.n_cells

    def __repr__(self) -> str:
        return f"<Ratings: {self.summary()}>"

    def summary(self) -> str:
        """Describe what was read.

        Returns
        -------
        str
            The size, the columns and codes that were used, the count of each value, and what was left out.
        """
        return self.summary_with(self.cells.origin)

    def summary_with(self, origin: str) -> str:
        """The summary, with this description of the file and columns. An empty one is left out."""
        return summary_of(self.cells, self.value_counts, origin)

    def to_frame(self) -> pd.DataFrame:
        """Copy the ratings into a frame.

        Returns
        -------
        pandas.DataFrame
            The columns user, item and rating, in order of user and item. Implicit data has a count in place of
            the rating, and its times.
        """
        columns = {
            "user": self.users.ids.repeat(self.by_user.counts),
            "item": recoded(self.by_user.columns, self.items.ids),
            "count" if self.is_implicit else "rating": recoded(self.by_user.codes, self.values),
        }
        if self.is_implicit and (times := self.cells.times) is not None:
            columns["time"] = times_as_read(times, self.cells.time_unit)
        return pd.DataFrame(columns, copy=False)

    def with_meaning(self, meaning: Meaning) -> "Ratings":
        """These ratings under a model's codes for likes and dislikes, or as clicks for an implicit model."""
        column = reread(self.cells, self.value_counts, meaning)
        if column is None:
            return self
        values, new_codes, labels, words, _ = column
        by_user = self.by_user.recoded(new_codes)
        result = copy.copy(self)
        result.cells = replace(self.cells, by_user=by_user, values=values, labels=labels, words=words, meaning=meaning)
        result.by_item = self.by_item.recoded(new_codes)
        result.value_counts = np.bincount(new_codes, self.value_counts, len(values))[: len(values)].astype(np.int64)
        if meaning.is_implicit and result.value_counts.sum() < len(self):  # some ratings are no clicks
            with self._workers(None) as workers:
                is_click = Marks.of(len(self), lambda cells: by_user.cells(cells)[1] < len(values), workers)
                return result.subset(is_click, workers)
        return result

    def _drop_unrated_ids(self) -> None:
        is_rated_user = self.by_user.counts > 0
        is_rated_item = self.by_item.counts > 0
        if is_rated_user.all() and is_rated_item.all():
            return
        users = IdMap(self.users.ids[is_rated_user])
        items = IdMap(self.items.ids[is_rated_item])
        self.cells = replace(self.cells, users=users, items=items, by_user=self.by_user.compacted(is_rated_item))
        self.by_item = self.by_item.compacted(is_rated_user)

    def _count_values(self, workers: Workers) -> Array:
        def count(cells: slice) -> Array:
            return self.by_user.code_counts(len(self.values), cells)

        return np.asarray(np.sum(workers.map(count, workers.thread_spans(len(self))), axis=0))
