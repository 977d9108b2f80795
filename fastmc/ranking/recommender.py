"""Recommendations: the best unrated items for each user."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.ids import id_list
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError, check_choice
from fastmc.factors.model import Model, locate
from fastmc.factors.model_cache import cached
from fastmc.factors.pattern import damping
from fastmc.kernels.ranking import selection
from fastmc.kernels.ranking.selection import Catalogue, Lists
from fastmc.ranking.exclusions import ExcludedPairs, is_by_user
from fastmc.ranking.top_n import batches, catalogue_of, flattened, top_lists
from fastmc.runtime.locations import check_no_file_names
from fastmc.runtime.workers import Workers

_RANKINGS = {"pick_and_like": selection.PICK_AND_LIKE, "like": selection.LIKE}


class Recommender:
    """Ranks a model's items for its users."""

    def __init__(
        self, model: Model, by: str, candidates: Any, exclude: Any, allow_unknown: bool, workers: Workers
    ) -> None:
        check_choice("by", by, tuple(_RANKINGS))
        check_no_file_names(candidates=candidates, exclude=exclude)
        self._model, self._ranked_by = model, _RANKINGS[by]
        items = model.items
        self._history = model.history or SparseRows.empty(0, len(items))
        self._excluded = ExcludedPairs.none(model)
        rows = None
        if isinstance(candidates, Mapping):
            raise InputError("candidates is one list of items for all users, not a mapping. Make a call for each list.")
        if candidates is not None:
            rows = np.unique(locate(items, id_list(candidates, "item", "candidates", workers), allow_unknown))
        if is_by_user(exclude):
            self._excluded = ExcludedPairs.of(model, exclude, allow_unknown, workers)
        elif exclude is not None:
            barred = locate(items, id_list(exclude, "item", "exclude", workers), allow_unknown)
            rows = np.setdiff1d(np.arange(len(items)) if rows is None else rows, barred)

        def catalogue(rows: Array) -> Catalogue:
            if by == "like":
                return catalogue_of(items.side.means, rows, 1, workers)
            return catalogue_of(model.pattern(workers).items, rows, 1 / damping(items.counts[rows])[:, 0], workers)

        if rows is None:
            self._catalogue = cached(model, by, lambda: catalogue(np.arange(len(items))))
        else:
            self._catalogue = catalogue(rows[rows < len(items)])

    def query(self, ids: Array, rows: Array, n: int) -> "Query":
        """A request for the best `n` items for the users with these ids and rows."""
        if self._model.history is None:
            self._excluded.check_stands_in_for_history(self._model, ids, rows)
        return Query(self, ids, rows, n)

    def lists(self, ids: Array, rows: Array, n: int, workers: Workers) -> Lists:
        """The best `n` items for the users with these ids and rows."""
        model, users = self._model, self._model.users
        excluded_rows = self._excluded.rows_of(ids)
        exclusions = self._history.holding(rows), (self._excluded.items, excluded_rows)
        if self._ranked_by == selection.LIKE:
            queries = users.side.means[rows]
        else:
            queries = self._pick_vectors(rows, excluded_rows, workers)
        return top_lists(model, queries, rows, self._catalogue, exclusions, self._ranked_by, n, workers)

    def frame(self, ids: Array, rows: Array, n: int, workers: Workers) -> pd.DataFrame:
        model = self._model
        queries, items, ranks, scores = flattened(self.lists(ids, rows, n, workers))
        p_like = model.probabilities(rows[queries], items, workers)
        columns = {"user": ids[queries], "item": model.items.ids.ids[items], "rank": ranks}
        columns |= {"score": p_like.copy() if self._ranked_by == selection.LIKE else scores, "p_like": p_like}
        columns["unseen_user"] = model.users.counts[rows[queries]] == 0
        columns["unseen_item"] = model.items.counts[items] == 0
        return pd.DataFrame(columns, copy=False)

    def _pick_vectors(self, rows: Array, excluded_rows: Array, workers: Workers) -> Array:
        """Their products with the catalogue rebuild the pattern. A user without ratings picks as the mean one."""
        model = self._model
        pattern, counts, item_counts = model.pattern(workers), model.users.counts[rows], model.items.counts[:-1]
        vectors = pattern.users.take(rows, axis=0, mode="clip")
        if model.history is None:  # the excluded pairs stand in for it
            is_rated = counts > 0
            cells = self._excluded.items.take(excluded_rows[is_rated])
            vectors[is_rated] = model.basis(workers).user_vectors(cells, item_counts, workers)
        vectors /= damping(counts)
        if not counts.all():
            vectors[counts == 0] = cached(
                model, "mean user", lambda: pattern.mean_user(model.users.counts, item_counts)
            )
        vectors *= cached(model, "strengths", lambda: pattern.denoised_strengths(model.users.counts, item_counts))
        return np.asarray(vectors)


class Query(NamedTuple):
    """A request for lists, checked."""

    recommender: Recommender
    ids: Array
    rows: Array
    n: int

    @property
    def batches(self) -> list[slice]:
        return batches(len(self.rows), self.n)

    def frame(self, batch: slice, workers: Workers) -> pd.DataFrame:
        return self.recommender.frame(self.ids[batch], self.rows[batch], self.n, workers)
