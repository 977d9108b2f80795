"""Items that are like other items."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fastmc.completion.lists import batches, flattened, top_lists
from fastmc.completion.model import Model
from fastmc.data.rows import SparseRows
from fastmc.kernels import ranking
from fastmc.kernels.compiler import Array
from fastmc.kernels.ranking import Catalogue
from fastmc.runtime.workers import Workers


def similar_items(model: Model, ids: Array, rows: Array, n: int, workers: Workers) -> Iterator[pd.DataFrame]:
    """Each item's nearest others, in batches."""
    items = model.items
    vectors = model.cached("likeness", lambda: _likeness_vectors(model, workers))
    catalogue = model.cached("similar", lambda: Catalogue.of(vectors[:-1], np.arange(len(items))))
    itself = SparseRows.one_each(np.arange(len(items)), len(items))
    for batch in batches(len(rows), n):
        asked = rows[batch]
        lists = top_lists(model, vectors[asked], asked, catalogue, ((itself, asked),) * 2, ranking.PRODUCT, n, workers)
        queries, found, ranks, scores = flattened(lists)
        columns = {"item": ids[batch][queries], "similar_item": items.ids.ids[found], "rank": ranks, "score": scores}
        yield pd.DataFrame(columns | {"unseen_item": items.counts[asked[queries]] == 0}, copy=False)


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
