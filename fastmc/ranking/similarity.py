"""Items that are like other items."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.factors.pattern import Pattern
from fastmc.factors.side import Side
from fastmc.linalg import inner, row_spans
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer
from fastmc.ranking.top_n import ListEntries, TopNRanker, query_batches
from fastmc.runtime.workers import Workers

_HALF_TRUST_COUNT = 5  # an item's pick vector counts half with this many ratings; more would favour popular items
_LEAST_LOGIT_VARIANCE = 1e-3  # an item that moves logits less than this has no direction that can be trusted
_TINY = 1e-30  # keeps a vector of zeros from being divided by 0


def similar_items(model: Model, ids: Array, rows: Array, n: int, workers: Workers) -> Iterator[pd.DataFrame]:
    """The `n` nearest other items of each of these items, in batches."""
    items = model.items
    scorer = cached(model, "similarity", lambda: SimilarityScorer(model, workers))
    ranker = TopNRanker(model, scorer, None, workers)
    for batch in query_batches(len(rows), n):
        batch_ids = ids[batch]
        batch_rows = rows[batch]
        # Each item has "seen" itself, and so stays off its own list.
        own_rows = SparseRows.one_each(batch_rows, len(items) + 1)
        seen = ItemsByQuery(own_rows, np.arange(len(batch_rows), dtype=np.uint32))
        entries = ListEntries.of(ranker.top_lists(Queries(batch_ids, batch_rows, seen), n, workers))
        columns = {
            "item": batch_ids[entries.queries],
            "similar_item": items.ids.ids[entries.items],
            "rank": entries.ranks,
            "score": entries.scores,
            "unseen_item": items.counts[batch_rows[entries.queries]] == 0,
        }
        yield pd.DataFrame(columns, copy=False)


class SimilarityScorer(Scorer):
    """The mean of two cosines: for being liked by the same people, and for being picked by them.

    Both shrink towards 0 for an item of which little is known. The queries are items.
    """

    is_constant = True

    def __init__(self, model: Model, workers: Workers) -> None:
        items = model.items.side
        pattern = model.pattern(workers)
        taste_root, taste_variances = _spread_of_tastes(model.users.side, workers)
        # The last row stands for any unknown item. It is like what everybody picks, and is fully trusted.
        counts = np.append(model.items.counts[:-1], len(model.users.side))
        self._vectors = np.empty((len(items), items.rank + len(pattern.strengths)), np.float32)

        def fill(rows: slice) -> None:
            self._vectors[rows, : items.rank] = _like_vectors(items, rows, taste_root, taste_variances)
            self._vectors[rows, items.rank :] = _pick_vectors(pattern, rows, counts[rows])

        workers.map(fill, row_spans(len(items)))

    def item_vectors(self, rows: Array) -> Array:
        return np.asarray(self._vectors.take(rows, axis=0))

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        return self.item_vectors(queries.rows)


def _spread_of_tastes(users: Side, workers: Workers) -> tuple[Array, Array]:
    """A square root of the covariance of the users' factors, and the diagonal of that covariance."""
    columns = users.factor_columns
    tastes = users.means - users.means[-1]
    covariance = inner(tastes, tastes, workers)[columns, columns] / len(tastes)
    eigenvalues, axes = np.linalg.eigh(covariance)
    eigenvalues = eigenvalues.clip(0)
    root = axes * np.sqrt(eigenvalues)
    variances = axes**2 @ eigenvalues
    return root.astype(np.float32), variances.astype(np.float32)


def _like_vectors(items: Side, rows: slice, taste_root: Array, taste_variances: Array) -> Array:
    """Vectors whose dot product is half the correlation, over the users, of two items' logits."""
    columns = items.factor_columns
    effects = (items.means[rows, columns] - items.means[-1, columns]) @ taste_root
    uncertainty = items.variances[rows, columns] @ taste_variances
    logit_variances = _squared_norms(effects) + uncertainty + _LEAST_LOGIT_VARIANCE
    return np.asarray(effects / np.sqrt(2 * logit_variances)[:, None])


def _pick_vectors(pattern: Pattern, rows: slice, counts: Array) -> Array:
    """Vectors whose dot product is half the cosine of two items' columns in the table of who rated what."""
    picks = pattern.items[rows] * pattern.strengths
    if rows.stop > len(pattern.items):  # the row for unknown items: the first component stands for popularity
        popular = np.zeros(picks.shape[1], np.float32)
        popular[0] = np.sign(pattern.items[:, 0].sum())
        picks = np.vstack([picks, popular])
    trust = (counts / (counts + _HALF_TRUST_COUNT)).astype(np.float32)
    return np.asarray(picks * np.sqrt(trust / (2 * _squared_norms(picks) + _TINY))[:, None])


def _squared_norms(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))
