"""What every kind of list needs: its queries, batches of them, and the kernel on threads."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.ids import id_list
from fastmc.data.rows import SparseRows
from fastmc.data.tables import Coded
from fastmc.errors import check_whole
from fastmc.factors.model import Model, locate
from fastmc.factors.population import Population
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.ranking import selection
from fastmc.kernels.ranking.selection import Catalogue, Exclusions, Lists
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers, spans

_ROWS_A_BATCH = 1 << 20
_SCORES_A_TASK = 1 << 24
_ITEMS_IN_CACHE = 1024


def queried(population: Population, ids: Any, allow_unknown: bool, workers: Workers) -> tuple[Array, Array]:
    """The distinct ids of a query, in its order, and their rows. None asks for all."""
    if ids is None:
        return population.ids.ids, np.arange(len(population), dtype=np.uint32)
    column = id_list(ids, population.side.kind, f"{population.side.kind}s", workers)
    if len(column) > 1:
        column = Coded(column.distinct, pd.unique(column.codes))
    return column.distinct[column.codes], locate(population, column, allow_unknown)


def batches(n_queries: int, n: int) -> list[slice]:
    """Queries in batches whose lists take bounded memory. There is one even for no queries."""
    return spans(n_queries, max(LANES, min(1 << 16, _ROWS_A_BATCH // n))) or [slice(0, 0)]


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def catalogue_of(vectors: Array, rows: Array, scales: Array | float, workers: Workers) -> Catalogue:
    """Of the items in `rows`, each times its scale. `vectors` are those of all items, and only these are read."""
    depth = vectors.shape[1]
    scales = np.full(len(rows), scales, np.float32)
    norms = np.empty(len(rows), np.float32)

    def measure(at: slice) -> None:
        part = vectors[rows[at]]
        norms[at] = np.sqrt(np.einsum("ij,ij->i", part, part)) * scales[at]

    workers.map(measure, spans(len(rows), _ITEMS_IN_CACHE))
    order = np.argsort(-norms)
    panels = aligned_zeros(-(-len(rows) // LANES), depth, LANES)

    def pack(at: slice) -> None:
        places = order.take(np.arange(at.start * LANES, at.stop * LANES), mode="clip")
        panels[at] = (vectors[rows[places]] * scales[places, None]).reshape(-1, LANES, depth).transpose(0, 2, 1)

    workers.map(pack, spans(len(panels), _ITEMS_IN_CACHE // LANES))
    return Catalogue(rows[order].astype(np.uint32), panels, norms[order[::LANES]], least_pick(len(vectors)))


def least_pick(n_items: int) -> float:
    """The floor of the chance of a pick. It stays below what makes a list, or that list would score every item."""
    return min(2.0**-20, 2.0**-7 / n_items)


def list_length(model: Model, n: Any) -> int:
    return min(check_whole("n", n, 1), len(model.items))


def top_lists(
    model: Model,
    queries: Array,
    rows: Array,
    catalogue: Catalogue,
    exclusions: tuple[tuple[SparseRows, Array], ...],
    ranked_by: int,
    n: int,
    workers: Workers,
) -> Lists:
    """The best `n` items for each query. `exclusions` are two sets of sparse rows, with each query's row in them."""
    lists = Lists.empty(len(queries), n)

    def rank(at: slice) -> None:
        first, second = (Exclusions(cells.indptr, cells.columns, its_rows[at]) for cells, its_rows in exclusions)
        part = Lists(lists.items[at], lists.scores[at], lists.lengths[at])
        scratch = selection.Scratch.of(queries.shape[1], len(model.items))
        factors = model.users.side.factors, model.items.side.factors
        selection.top_items(queries[at], rows[at], *factors, catalogue, first, second, ranked_by, part, scratch)

    a_task = LANES * min(32, max(1, _SCORES_A_TASK // (LANES * max(1, len(catalogue.rows)))))
    workers.map(rank, spans(len(queries), a_task))
    return lists


def flattened(lists: Lists) -> tuple[Array, Array, Array, Array]:
    """Each entry's query, item, rank and score."""
    filled = np.arange(lists.items.shape[1]) < lists.lengths[:, None]
    queries, places = np.nonzero(filled)
    return queries, lists.items[filled], places + 1, lists.scores[filled].astype(np.float64)
