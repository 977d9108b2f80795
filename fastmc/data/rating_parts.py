"""The methods that take a part of some ratings."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from typing_extensions import Self

from fastmc.data.cells import RatingCells, Sliceable
from fastmc.data.ids import mask_without
from fastmc.data.lazy_rows import LazyRows, LazyTimes
from fastmc.data.marks import Marks
from fastmc.data.row_subset import subset
from fastmc.data.splits import cells_without, check_room_for_split, latest_share, pairs_between
from fastmc.errors import ArgumentError, InputError, check_choice, check_flag, check_seed, check_whole, shown
from fastmc.runtime.workers import Workers


class PartsMixin:
    """A part of ratings in memory is a copy. A part of a store is a view, which reads its ratings from there."""

    def __init__(self, cells: RatingCells, workers: Workers) -> None:
        self.cells = cells
        self._n_jobs = workers.n_jobs

    def split(
        self,
        test: float = 0.05,
        random_state: int | None = 0,
        *,
        by: Literal["random", "time"] = "random",
        n_jobs: int | None = None,
    ) -> tuple[Self, Self]:
        """Split into training and test ratings.

        Parameters
        ----------
        test : float, default=0.05
            About this share of the ratings is held out.
        random_state : int or None, default=0
            The seed. None draws a new one.
        by : {"random", "time"}, default="random"
            A random split depends only on the pair and the seed, so a pair stays on its side as the data grows.
            The lists of a model that is fitted to such a part ignore times. A split by time holds out the newest
            ratings.
        n_jobs : int, optional
            The number of threads.

        Returns
        -------
        train, test : Ratings
            The parts of a store stay on disk.
        """
        check_choice("by", by, ("random", "time"))
        if not isinstance(test, Real) or not 0 < test < 1:
            raise ArgumentError("test", f"must be a share between 0 and 1, not {shown(test)}.")
        seed = check_seed(random_state)
        with self._workers(n_jobs) as workers:
            if by == "time":
                return self._split(latest_share(self.cells, test, workers), workers)
            return self._split_at_random(0, test, seed, workers)

    def folds(
        self, count: int = 5, random_state: int | None = 0, *, n_jobs: int | None = None
    ) -> Iterator[tuple[Self, Self]]:
        """Make random splits for cross-validation. Each rating is in the test part of exactly one.

        Parameters
        ----------
        count : int, default=5
            The number of splits.
        random_state : int or None, default=0
            The seed. None draws a new one.
        n_jobs : int, optional
            The number of threads.

        Returns
        -------
        iterator of (Ratings, Ratings)
            The training and test ratings of each split.
        """
        count = check_whole("The number of folds", count, 2)
        seed = check_seed(random_state)

        def fold(number: int) -> tuple[Self, Self]:
            with self._workers(n_jobs) as workers:
                return self._split_at_random(number / count, (number + 1) / count, seed, workers)

        return map(fold, range(count))

    def without(
        self, *, users: Any = (), items: Any = (), allow_unknown: bool = False, n_jobs: int | None = None
    ) -> Self:
        """Leave out every rating of some users and items.

        Parameters
        ----------
        users, items : id or list of ids
            The users and items to leave out.
        allow_unknown : bool, default=False
            Whether to ignore an id that has no ratings. Otherwise it is an error.
        n_jobs : int, optional
            The number of threads.

        Returns
        -------
        Ratings
        """
        check_flag("allow_unknown", allow_unknown)
        with self._workers(n_jobs) as workers:
            is_kept_user = mask_without(self.cells.users, users, "user", allow_unknown, workers)
            is_kept_item = mask_without(self.cells.items, items, "item", allow_unknown, workers)
            kept = cells_without(self.cells.by_user, is_kept_user, is_kept_item, np.empty(0, np.int64), workers)
            if not kept.count:
                raise InputError("No ratings are left without these users and items.")
            return self.subset(kept, workers)

    def subset(self, kept: Marks, workers: Workers) -> Self:
        """Only the marked cells of the ratings by user."""
        by_user = subset(self.cells.by_user, kept, workers)
        times: Sliceable | None = None
        if (all_times := self.cells.time_column) is not None:
            times = LazyTimes(by_user) if isinstance(by_user, LazyRows) else kept.chosen_from(all_times[:])
        return type(self)(replace(self.cells, by_user=by_user, time_column=times, n_repeated=0, n_empty=0), workers)

    def _workers(self, n_jobs: int | None) -> Workers:
        return Workers(self._n_jobs if n_jobs is None else n_jobs)

    def _split_at_random(self, low: float, high: float, seed: int, workers: Workers) -> tuple[Self, Self]:
        parts = self._split(pairs_between(self.cells, low, high, seed, workers), workers)
        for part in parts:
            part.cells = replace(part.cells, is_random_part=True)
        return parts

    def _split(self, held_out: Marks, workers: Workers) -> tuple[Self, Self]:
        if held_out.count in (0, held_out.n_cells):
            way_out = "Use more ratings, or another share."
            if self.cells.is_random_part:
                way_out += " So small a part of a random split needs another random_state to be split again."
            raise InputError(
                f"This split of {held_out.n_cells:,} ratings leaves none to {'train' if held_out.count else 'test'} "
                f"on. {way_out}"
            )
        check_room_for_split(self.cells)
        return self.subset(~held_out, workers), self.subset(held_out, workers)
