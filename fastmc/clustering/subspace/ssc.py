"""Sparse subspace clustering."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from fastmc._typing import Array
from fastmc.clustering.kmeans import k_means, order_by_size
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.self_expression import Matrix, Sparse, express, nearest_anchors, unit_rows
from fastmc.clustering.subspace.spectral import spectral_embedding
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_MOST_EXACT = 20_000  # points
_LEAST_ANCHORS, _ANCHORS_A_CLUSTER = 2000, 100
_TWIN_ANGLE, _LEAST_ANGLE = 0.03, 1e-3  # two points this close, as a share of the usual angle, count as one


class Graph(NamedTuple):
    """How points express each other. Twins would express only each other, so the graph holds one of each."""

    weights: Sparse
    anchors: Array
    stand_ins: Array  # each point's place in the graph
    seed: int

    def labels(self, count: int, workers: Workers) -> Array:
        """Each point's cluster, from the largest down. A point with no link, such as 0, joins the largest."""
        places = spectral_embedding(self.weights, self.anchors, count, self.seed, workers)
        linked = places.any(axis=1)
        if linked.sum() < count:  # such as points on lines
            linked = np.zeros(len(places), bool)
            linked[order_by_size(np.bincount(self.stand_ins))[:count]] = True
            found = np.arange(linked.sum())
        else:
            found = k_means(places[linked], count, self.seed, workers)
        labels = np.full(len(places), -1)
        labels[linked] = found
        labels = labels[self.stand_ins]
        numbers = np.argsort(order_by_size(np.bincount(labels[labels >= 0])))
        return np.asarray(np.append(numbers, 0)[labels])


@dataclass(frozen=True)
class SelfExpression:
    gamma: float
    l1_ratio: float
    n_anchors: int
    seed: int

    def graph(self, points: Matrix, workers: Workers) -> Graph:
        distinct, stand_ins = self._without_twins(unit_rows(points), workers)
        return Graph(*self.expression(distinct, workers), stand_ins, self.seed)

    def expression(self, points: Matrix, workers: Workers) -> tuple[Sparse, Array]:
        """The weights of unit points, and the anchors that they may use."""
        anchors = self._anchors(points)
        return express(points, anchors, self.gamma, self.l1_ratio, workers), anchors

    def _without_twins(self, points: Matrix, workers: Workers) -> tuple[Matrix, Array]:
        """One of each set of unit points that lie on one line, and each point's place among those."""
        stand_ins, least_cosine = np.arange(points.shape[0]), _cosine_of_twins(points)
        while True:
            n_points, anchors = points.shape[0], self._anchors(points)
            nearest, cosines = nearest_anchors(points, anchors, workers)
            twins = np.flatnonzero(cosines > least_cosine)
            links = scipy.sparse.coo_array((cosines[twins], (twins, nearest[twins])), (n_points, n_points))
            groups = connected_components(links, directed=False)[1]
            # Only an anchor's twins show, so merging them all could take a round for each few. They do harm only
            # where they rival the other points that the anchor has to express.
            if 2 * (np.bincount(groups).max() - 1) < n_points / len(anchors):
                return points, stand_ins
            points, stand_ins = points[np.unique(groups, return_index=True)[1]], groups[stand_ins]

    def _anchors(self, points: Matrix) -> Array:
        return sample_rows(points.shape[0], self.n_anchors, self.seed)


def default_n_anchors(n_points: int, n_clusters: int) -> int:
    return n_points if n_points <= _MOST_EXACT else max(_LEAST_ANCHORS, _ANCHORS_A_CLUSTER * n_clusters)


def check_memory_for_points(n_points: int, n_entries: int, n_clusters: int) -> None:
    """Refuse points whose graph would not fit in memory."""
    needed = 12 * n_entries + (2000 + 40 * n_clusters) * n_points
    check_memory(needed, f"Subspace clustering of {n_points:,} points", "Use fewer points, or a larger machine.")


def _cosine_of_twins(points: Matrix) -> float:
    """Two points whose cosine is above this count as one."""
    one, other = np.random.default_rng(0).integers(points.shape[0], size=(2, 1000))
    usual_angle = math.sqrt(max(0, 1 - np.mean((points[one] * points[other]).sum(axis=1) ** 2)))
    return math.cos(max(_LEAST_ANGLE, _TWIN_ANGLE * usual_angle))
