"""The top-N kernel on threads."""

from fastmc.kernels.ranking.catalogue import PackedCatalogue
from fastmc.kernels.ranking.group_scratch import ItemsOfQueries
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.ranking.selection import QUERIES_PER_GROUP, Search, select_top_items
from fastmc.runtime.workers import Workers, spans

# Smaller tasks keep all threads busy and let Ctrl-C act sooner. Larger ones spend less time in Python.
_QUERIES_PER_TASK = 16 * QUERIES_PER_GROUP


def best_items(
    search: Search, catalogue: PackedCatalogue, n: int, workers: Workers, allowed: ItemsOfQueries | None = None
) -> TopLists:
    """The best `n` items for each query, among those `allowed` for it, or else among the whole catalogue."""
    lists = TopLists.empty(len(search.vectors), n)

    def select(task: slice) -> None:
        select_top_items(search.part(task), catalogue, allowed and allowed.part(task), lists.part(task))

    workers.map(select, spans(len(search.vectors), _QUERIES_PER_TASK))
    return lists
