"""Items that are like other items."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.kernels.ranking import selection
from fastmc.linalg import inner, row_spans
from fastmc.ranking.top_n import batches, catalogue_of, flattened, top_lists
from fastmc.runtime.workers import Workers


def similar_items(model: Model, ids: Array, rows: Array, n: int, workers: Workers) -> Iterator[pd.DataFrame]:
    """Each item's nearest others, in batches."""
    items = model.items
    vectors = cached(model, "likeness", lambda: _likeness_vectors(model, workers))
    catalogue = cached(model, "similar", lambda: catalogue_of(vectors, np.arange(len(items)), 1, workers))
    for batch in batches(len(rows), n):
        asked = rows[batch]
        itself = SparseRows.one_each(asked, len(items) + 1), np.arange(len(asked), dtype=np.uint32)
        lists = top_lists(model, vectors[asked], asked, catalogue, (itself, itself), selection.PRODUCT, n, workers)
        queries, found, ranks, scores = flattened(lists)
        columns = {"item": ids[batch][queries], "similar_item": items.ids.ids[found], "rank": ranks, "score": scores}
        yield pd.DataFrame(columns | {"unseen_item": items.counts[asked[queries]] == 0}, copy=False)


def _likeness_vectors(model: Model, workers: Workers) -> Array:
    """Half for being liked by the same people, half for being picked by them; short where little is known."""
    pattern, users, items = model.pattern(workers), model.users.side, model.items.side
    columns, counts = items.factor_columns, np.append(model.items.counts[:-1], len(users))
    tastes = users.means - users.means[-1]
    values, axes = np.linalg.eigh(inner(tastes, tastes, workers)[columns, columns] / len(tastes))
    spreads, doubts = (its.astype(np.float32) for its in (axes * np.sqrt(values.clip(0)), axes**2 @ values.clip(0)))
    vectors = np.empty((len(items), items.rank + len(pattern.strengths)), np.float32)

    def fill(at: slice) -> None:
        effects = (items.means[at, columns] - items.means[-1, columns]) @ spreads
        lengths = np.einsum("ij,ij->i", effects, effects) + items.variances[at, columns] @ doubts + 1e-3
        vectors[at, : items.rank] = effects / np.sqrt(2 * lengths)[:, None]
        picks = pattern.items[at] * pattern.strengths
        if at.stop == len(items):  # a stranger is like whatever everybody picks
            picks = np.vstack([picks, np.arange(picks.shape[1]) == 0], dtype=np.float32)
            picks[-1] *= np.sign(pattern.items[:, 0].sum())
        trust = (counts[at] / (counts[at] + 5)).astype(np.float32)
        vectors[at, items.rank :] = picks * np.sqrt(trust / (2 * np.einsum("ij,ij->i", picks, picks) + 1e-30))[:, None]

    workers.map(fill, row_spans(len(items)))
    return vectors
