"""What builds the rows of a graph of items, on threads or on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.picks.edge_terms import ItemSpace, weighted_edges
from fastmc.kernels.picks.neighbours import NewRows
from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.runtime.workers import Workers


class EdgeValues(NamedTuple):
    """What to keep of each edge."""

    of_rows: Callable[[Array, NewRows], list[Array]]  # from some items and their rows, arrays with an entry an edge
    shapes: list[tuple[int, ...]]  # of an entry in each of those arrays


class ItemEdges(NamedTuple):
    """A graph with a row for every item."""

    indptr: Array
    columns: Array
    values: list[Array]

    @classmethod
    def joined(cls, parts: Sequence["ItemEdges"]) -> "ItemEdges":
        """Each row has edges in at most one of the parts."""
        indptr = sum((part.indptr for part in parts[1:]), parts[0].indptr)
        arrays = [np.empty((indptr[-1], *like.shape[1:]), like.dtype) for like in (parts[0].columns, *parts[0].values)]
        for part in parts:
            places = np.repeat((indptr - part.indptr)[:-1], np.diff(part.indptr)) + np.arange(len(part.columns))
            for array, source in zip(arrays, (part.columns, *part.values), strict=True):
                array[places] = source
        return cls(indptr, arrays[0], arrays[1:])


class GraphSource(ABC):
    """Builds any rows of one graph."""

    is_in_time: bool

    @property
    def channels(self) -> slice:
        """Those of the model that this graph serves."""
        return slice(1, None) if self.is_in_time else slice(0, 1)

    @abstractmethod
    def edges(self, items: Array, values: EdgeValues, workers: Workers) -> ItemEdges:
        """The rows of these ascending items. The other rows are empty."""

    def raw_rows(self, items: Array, workers: Workers) -> NewRows:
        """The edges of these items with their sums."""
        indptr, columns, (sums,) = self.edges(items, EdgeValues(_sums, [(2,)]), workers)
        return NewRows(indptr, columns, sums)

    def weighted_rows(self, items: Array, space: ItemSpace, weights: Array, workers: Workers) -> list[Graph]:
        """The same edges with their values, in a graph for each row of `weights`."""
        of_rows = partial(_weighted_sums, self.is_in_time, space, np.ascontiguousarray(weights, np.float32))
        indptr, columns, channels = self.edges(items, EdgeValues(of_rows, [()] * len(weights)), workers)
        return [Graph(indptr, columns, values) for values in channels]


def item_space(vectors: Array, dampings: Array) -> ItemSpace:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return ItemSpace(vectors, np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-15), dampings)


def _sums(_: Array, rows: NewRows) -> list[Array]:
    return [rows.sums]


def _weighted_sums(is_in_time: bool, space: ItemSpace, weights: Array, items: Array, rows: NewRows) -> list[Array]:
    values = np.empty((len(weights), len(rows.columns)), np.float32)
    weighted_edges(items, rows, is_in_time, space, weights, values)
    return list(values)
