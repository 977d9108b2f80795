"""The best n items of each query, kept in a binary heap whose root is the worst of them."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined


class TopLists(NamedTuple):
    """A list for each query. It is a heap while the kernel builds it, and is then sorted best first."""

    items: Array  # (queries, n)
    scores: Array  # (queries, n)
    lengths: Array  # (queries,): how many places of each list are filled

    @classmethod
    def empty(cls, n_queries: int, n: int) -> "TopLists":
        shape = n_queries, n
        return cls(np.zeros(shape, np.uint32), np.zeros(shape, np.float32), np.zeros(n_queries, np.int64))

    @property
    def is_filled(self) -> Array:
        """Marks the places that hold an item."""
        return np.asarray(np.arange(self.items.shape[1]) < self.lengths[:, None])

    def part(self, queries: slice) -> "TopLists":
        """A view of some of the lists."""
        return TopLists(self.items[queries], self.scores[queries], self.lengths[queries])


@inlined
def offer(lists: TopLists, query: int, item: int, score: np.float32) -> bool:
    """Put an item on a list if it belongs there. Returns whether the list is full and has changed."""
    items = lists.items[query]
    scores = lists.scores[query]
    length = lists.lengths[query]
    if length < len(items):
        _append(items, scores, length, item, score)
        lists.lengths[query] = length + 1
        return bool(length + 1 == len(items))
    if _is_worse(score, item, scores[0], items[0]):
        return False
    _replace_root(items, scores, length, item, score)
    return True


@inlined
def sort_best_first(lists: TopLists, query: int) -> None:
    """Heapsort: move the worst item to the end, again and again."""
    items = lists.items[query]
    scores = lists.scores[query]
    for last in range(lists.lengths[query] - 1, 0, -1):
        item = items[last]
        score = scores[last]
        items[last] = items[0]
        scores[last] = scores[0]
        _replace_root(items, scores, last, item, score)


@inlined
def _is_worse(score: np.float32, item: int, other_score: np.float32, other_item: int) -> bool:
    """Of two items with the same score, the one in the higher row is worse."""
    return bool((score < other_score) | ((score == other_score) & (item > other_item)))


@inlined
def _append(items: Array, scores: Array, length: int, item: int, score: np.float32) -> None:
    """Add an item at the end of a heap, and sift it up."""
    place = length
    while place > 0:
        parent = (place - 1) >> 1
        if not _is_worse(score, item, scores[parent], items[parent]):
            break
        items[place] = items[parent]
        scores[place] = scores[parent]
        place = parent
    items[place] = item
    scores[place] = score


@inlined
def _replace_root(items: Array, scores: Array, length: int, item: int, score: np.float32) -> None:
    """Put an item in place of the root of a heap, and sift it down."""
    place = 0
    while 2 * place + 1 < length:
        child = 2 * place + 1
        if child + 1 < length:  # take the worse of the two children, without a branch
            child += _is_worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if _is_worse(score, item, scores[child], items[child]):
            break
        items[place] = items[child]
        scores[place] = scores[child]
        place = child
    items[place] = item
    scores[place] = score
