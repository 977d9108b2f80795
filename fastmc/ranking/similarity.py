"""Items that are like other items."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.factors.side import Side
from fastmc.linalg import inner, row_spans
from fastmc.picks.pick_model import PickModel
from fastmc.picks.spectrum import WIDTH
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer
from fastmc.ranking.top_n import ListEntries, TopNRanker, query_batches
from fastmc.runtime.workers import Workers

_HALF_TRUST_COUNT = 5  # an item's pick vector counts half with this many ratings; more would favour popular items
_LEAST_LOGIT_VARIANCE = 1e-3  # an item that moves logits less than this has no direction that can be trusted
_TINY = 1e-30  # keeps a vector of zeros from being divided by 0


def similar_items(model: RankableModel, ids: Array, rows: Array, n: int, workers: Workers) -> Iterator[pd.DataFrame]:
    """The `n` other items that are picked, and liked, most like each of these items, in batches."""

    def make_scorer() -> Scorer:
        if isinstance(model, Model):
            return SimilarityScorer.of_picks_and_likes(model, workers)
        return SimilarityScorer.of_picks(model.picks.model(workers), workers)

    scorer = cached(model, "similarity", make_scorer)
    items = model.items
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
    """Cosines that shrink towards 0 for an item of which little is known. The queries are items."""

    is_constant = True

    def __init__(self, vectors: Array) -> None:
        self._vectors = vectors  # the last row stands for any unknown item

    @classmethod
    def of_picks(cls, picks: PickModel, workers: Workers) -> "SimilarityScorer":
        """The cosine for being picked by the same people."""
        vectors = np.empty((len(picks.counts) + 1, WIDTH), np.float32)
        _fill_pick_vectors(picks, 1.0, vectors, workers)
        return cls(vectors)

    @classmethod
    def of_picks_and_likes(cls, model: Model, workers: Workers) -> "SimilarityScorer":
        """The mean of that cosine, and of one for being liked by the same people."""
        items = model.items.side
        taste_root, taste_variances = _spread_of_tastes(model.users.side, workers)
        vectors = np.empty((len(items), items.rank + WIDTH), np.float32)

        def fill(rows: slice) -> None:
            vectors[rows, : items.rank] = _like_vectors(items, rows, taste_root, taste_variances)

        workers.map(fill, row_spans(len(items)))
        _fill_pick_vectors(model.picks.model(workers), 0.5, vectors[:, items.rank :], workers)
        return cls(vectors)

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


def _fill_pick_vectors(picks: PickModel, share: float, out: Array, workers: Workers) -> None:
    """Vectors whose dot product is this share of the cosine of two items' columns in the table of who picked what."""
    vectors = picks.spectrum.vectors

    def fill(rows: slice) -> None:
        counts = np.maximum(picks.counts[rows], 1)  # an item without picks may have a vector from its features
        trust = share * counts / (counts + _HALF_TRUST_COUNT)
        out[rows] = vectors[rows] * np.sqrt(trust / (_squared_norms(vectors[rows]) + _TINY))[:, None]

    workers.map(fill, row_spans(len(vectors)))
    # An unknown item is like what everybody picks, for which the first component stands.
    out[-1] = 0
    out[-1, 0] = np.sqrt(share) * np.sign(vectors[:, 0].sum())


def _squared_norms(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))
