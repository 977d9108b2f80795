"""Lists of items: for users, and like other items."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastmc.completion.model import Model, locate
from fastmc.completion.pattern import damping
from fastmc.completion.population import Population
from fastmc.data.ids import IdMap, checked_ids
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.data.tables import Coded, as_column, encode
from fastmc.errors import InputError, check_choice, check_whole
from fastmc.kernels import ranking
from fastmc.kernels.compiler import Array
from fastmc.kernels.ranking import Catalogue, Lists
from fastmc.kernels.vector import LANES
from fastmc.runtime.workers import Workers, spans

_RANKINGS = {"pick_and_like": ranking.PICK_AND_LIKE, "like": ranking.LIKE}
_ROWS_A_BATCH = 1 << 20
_SCORES_A_TASK = 1 << 24


class Recommender:
    """Ranks a model's items for its users."""

    def __init__(
        self, model: Model, by: str, candidates: Any, exclude: Any, allow_unknown: bool, workers: Workers
    ) -> None:
        check_choice("by", by, tuple(_RANKINGS))
        self._model, self._ranked_by = model, _RANKINGS[by]
        items, nothing = model.items, SparseRows.empty(0, len(model.items))
        self._history, self._excluded = model.history or nothing, nothing
        self._knows_rated = model.history is not None or _is_table(exclude)
        rows = None
        if candidates is not None:
            rows = np.unique(locate(items, id_list(candidates, "item", "candidates", workers), allow_unknown))
        if _is_table(exclude):
            self._excluded_users, self._excluded = _excluded_pairs(model, exclude, allow_unknown, workers)
        elif exclude is not None:
            barred = locate(items, id_list(exclude, "item", "exclude", workers), allow_unknown)
            rows = np.setdiff1d(np.arange(len(items)) if rows is None else rows, barred)

        def catalogue(rows: Array) -> Catalogue:
            if by == "like":
                return Catalogue.of(items.side.means[rows], rows)
            return Catalogue.of(model.pattern(workers).items[rows] / damping(items.counts[rows]), rows)

        if rows is None:
            self._catalogue = _cached(model, by, lambda: catalogue(np.arange(len(items))))
        else:
            self._catalogue = catalogue(rows[rows < len(items)])

    def lists(self, ids: Array, rows: Array, n: int, workers: Workers) -> Lists:
        """The best `n` items for the users with these ids and rows."""
        model, users = self._model, self._model.users
        if not self._knows_rated and users.counts[rows].any():
            raise InputError(
                "The model was saved without who rated what (history=False), so it would recommend items already "
                "rated. Pass those pairs as exclude= (--exclude)."
            )
        excluded_rows = np.zeros_like(rows)
        if self._excluded.n_rows:
            excluded_rows = self._excluded_users.rows_of(ids).astype(np.uint32)  # -1 falls past the end
        exclusions = (self._history, rows), (self._excluded, excluded_rows)
        queries = users.side.means[rows] if self._ranked_by == ranking.LIKE else self._pick_vectors(rows, workers)
        return _top(model, queries, rows, self._catalogue, exclusions, self._ranked_by, n, workers)

    def frame(self, ids: Array, rows: Array, n: int, workers: Workers) -> pd.DataFrame:
        model = self._model
        queries, items, ranks, scores = _flattened(self.lists(ids, rows, n, workers))
        p_like = model.probabilities(rows[queries], items, workers)
        columns = {"user": ids[queries], "item": model.items.ids.ids[items], "rank": ranks}
        columns |= {"score": p_like.copy() if self._ranked_by == ranking.LIKE else scores, "p_like": p_like}
        columns["unseen_user"] = model.users.counts[rows[queries]] == 0
        columns["unseen_item"] = model.items.counts[items] == 0
        return pd.DataFrame(columns, copy=False)

    def _pick_vectors(self, rows: Array, workers: Workers) -> Array:
        """Their products with the catalogue rebuild the pattern. A user without ratings picks as the mean one."""
        model = self._model
        pattern, counts = model.pattern(workers), model.users.counts
        vectors = pattern.users.take(rows, axis=0, mode="clip") / damping(counts[rows])
        if (unrated := counts[rows] == 0).any():
            mean = _cached(model, "mean user", lambda: (1 / damping(counts[:-1])).T @ pattern.users)
            vectors[unrated] = mean / np.count_nonzero(counts)
        vectors *= _cached(model, "strengths", lambda: pattern.denoised_strengths(counts, model.items.counts))
        return np.asarray(vectors)


def queried(population: Population, ids: Any, allow_unknown: bool, workers: Workers) -> tuple[Array, Array]:
    """The distinct ids of a query, in its order, and their rows. None asks for all."""
    if ids is None:
        return population.ids.ids, np.arange(len(population), dtype=np.uint32)
    column = id_list(ids, population.side.kind, f"{population.side.kind}s", workers)
    column = Coded(column.distinct, pd.unique(column.codes))
    return column.distinct[column.codes], locate(population, column, allow_unknown)


def batches(n_queries: int, n: int) -> list[slice]:
    """Queries in batches whose lists take bounded memory. There is one even for no queries."""
    return spans(n_queries, max(LANES, min(1 << 16, _ROWS_A_BATCH // n))) or [slice(0, 0)]


def list_length(model: Model, n: Any) -> int:
    return min(check_whole("n", n, 1), len(model.items))


def similar_items(model: Model, ids: Array, rows: Array, n: int, workers: Workers) -> Iterator[pd.DataFrame]:
    """Each item's nearest others, in batches."""
    items = model.items
    vectors = _cached(model, "likeness", lambda: _likeness_vectors(model, workers))
    catalogue = _cached(model, "similar", lambda: Catalogue.of(vectors[:-1], np.arange(len(items))))
    itself = SparseRows.one_each(np.arange(len(items)), len(items))
    for batch in batches(len(rows), n):
        asked = rows[batch]
        lists = _top(model, vectors[asked], asked, catalogue, ((itself, asked),) * 2, ranking.PRODUCT, n, workers)
        queries, found, ranks, scores = _flattened(lists)
        columns = {"item": ids[batch][queries], "similar_item": items.ids.ids[found], "rank": ranks, "score": scores}
        yield pd.DataFrame(columns | {"unseen_item": items.counts[asked[queries]] == 0}, copy=False)


def id_list(ids: Any, kind: str, name: str, workers: Workers) -> Coded:
    return checked_ids(encode(as_column(ids), workers), kind, lambda at: f"{name}, entry {at:,} (counting from 0)")


def _likeness_vectors(model: Model, workers: Workers) -> Array:
    """Half for being liked by the same people, half for being picked by them; short where little is known."""
    pattern, users, items = model.pattern(workers), model.users.side, model.items.side
    columns = items.factor_columns
    tastes = users.means[:, columns] - users.means[-1, columns]
    values, axes = np.linalg.eigh(tastes.T.astype(np.float64) @ tastes / len(tastes))
    effects = (items.means[:, columns] - items.means[-1, columns]) @ (axes * np.sqrt(values.clip(0)))
    doubt = items.variances[:, columns] @ (axes**2 @ values.clip(0))
    picks = np.vstack([pattern.items * pattern.strengths, np.zeros_like(pattern.strengths)])
    picks[-1, 0] = picks[:, 0].sum()  # a stranger is like whatever everybody picks
    counts = np.append(model.items.counts[:-1], len(users))
    halves = [
        effects / np.sqrt((effects**2).sum(axis=1) + doubt + 1e-3)[:, None],
        picks * np.sqrt(counts / (counts + 5) / ((picks**2).sum(axis=1) + 1e-30))[:, None],
    ]
    return np.asarray(np.hstack(halves) / np.sqrt(2), np.float32)


def _top(
    model: Model,
    queries: Array,
    rows: Array,
    catalogue: Catalogue,
    exclusions: tuple[tuple[SparseRows, Array], ...],
    ranked_by: int,
    n: int,
    workers: Workers,
) -> Lists:
    lists = Lists.empty(len(queries), n)

    def rank(at: slice) -> None:
        first, second = ((cells.indptr, cells.columns, its_rows[at]) for cells, its_rows in exclusions)
        part = Lists(lists.items[at], lists.scores[at], lists.lengths[at])
        scratch = ranking.Scratch.of(queries.shape[1], len(model.items))
        factors = model.users.side.factors, model.items.side.factors
        ranking.top_items(queries[at], rows[at], *factors, catalogue, (first, second), ranked_by, part, scratch)

    a_task = LANES * min(32, max(1, _SCORES_A_TASK // (LANES * max(1, len(catalogue.rows)))))
    workers.map(rank, spans(len(queries), a_task))
    return lists


def _flattened(lists: Lists) -> tuple[Array, Array, Array, Array]:
    """Each entry's query, item, rank and score."""
    filled = np.arange(lists.items.shape[1]) < lists.lengths[:, None]
    queries, places = np.nonzero(filled)
    return queries, lists.items[filled], places + 1, lists.scores[filled].astype(np.float64)


def _is_table(exclude: Any) -> bool:
    if isinstance(exclude, list | tuple):
        return bool(exclude) and isinstance(exclude[0], list | tuple)
    return isinstance(exclude, Ratings) or hasattr(exclude, "columns") or getattr(exclude, "ndim", 1) == 2


def _excluded_pairs(model: Model, pairs: Any, allow_unknown: bool, workers: Workers) -> tuple[IdMap, SparseRows]:
    """The items barred to each user of a table. Its users keep their own ids, for they may be strangers."""
    users, items = model.pair_ids(pairs, workers)
    ids, rows = IdMap.of(users.distinct)
    columns, shape = locate(model.items, items, allow_unknown), (len(ids), len(model.items) + 1)
    return ids, SparseRows.from_cells(rows[users.codes], columns, np.zeros(len(users), np.uint8), shape, workers)


def _cached(model: Model, name: str, make: Callable[[], Any]) -> Any:
    if name not in model.catalogues:
        model.catalogues[name] = make()
    return model.catalogues[name]
