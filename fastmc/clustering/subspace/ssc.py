"""Sparse subspace clustering: write each point as a combination of others, then cut the graph of the weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from fastmc._typing import Array
from fastmc.clustering.kmeans import k_means, order_by_size
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.self_expression import CsrArray, Matrix, express, nearest_anchors, unit_rows
from fastmc.clustering.subspace.spectral import spectral_embedding
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

# With every point as an anchor, the time is quadratic in the points. With fewer anchors, it is linear but less exact.
_MAX_POINTS_FOR_ALL_ANCHORS = 20_000
_MIN_ANCHORS = 2000
_ANCHORS_PER_CLUSTER = 100

# Two points are near-duplicates if the angle between them is below this share of the typical angle. A larger share
# would merge distinct points. The minimum, in radians, keeps the test above the rounding error of float32.
_DUPLICATE_ANGLE_SHARE = 0.03
_MIN_DUPLICATE_ANGLE = 1e-3
_PAIRS_FOR_TYPICAL_ANGLE = 1000

# The peak memory, roughly.
_BYTES_PER_ENTRY = 12
_BYTES_PER_POINT = 2000
_BYTES_PER_POINT_AND_CLUSTER = 40


class AffinityGraph(NamedTuple):
    """The weights with which points express each other.

    Near-duplicate points would represent only each other, so they share one node.
    """

    weights: CsrArray  # (nodes, nodes)
    anchors: Array  # the nodes that may express others
    node_of_point: Array
    seed: int

    def labels(self, n_clusters: int, workers: Workers) -> Array:
        """Each point's cluster, numbered from the largest down. A point without links joins the largest cluster."""
        labels = self._node_labels(n_clusters, workers)[self.node_of_point]
        is_labelled = labels >= 0
        rank_by_size = np.argsort(order_by_size(np.bincount(labels[is_labelled])))
        return np.where(is_labelled, rank_by_size[labels], 0)

    def _node_labels(self, n_clusters: int, workers: Workers) -> Array:
        """Each node's cluster, or -1."""
        embedding = spectral_embedding(self.weights, self.anchors, n_clusters, self.seed, workers)
        is_linked = embedding.any(axis=1)
        labels = np.full(len(embedding), -1)
        if is_linked.sum() >= n_clusters:
            labels[is_linked] = k_means(embedding[is_linked], n_clusters, self.seed, workers)
        else:
            # This happens when the subspaces are lines, each of which is one node. Take the nodes with most points.
            largest_nodes = np.sort(order_by_size(np.bincount(self.node_of_point))[:n_clusters])
            labels[largest_nodes] = np.arange(len(largest_nodes))
        return labels


@dataclass(frozen=True)
class SelfExpression:
    """Builds the affinity graph with these settings. `SparseSubspaceClustering` explains them."""

    gamma: float
    l1_ratio: float
    n_anchors: int
    seed: int

    def graph(self, points: Matrix, workers: Workers) -> AffinityGraph:
        distinct_points, node_of_point = self._merge_near_duplicates(unit_rows(points), workers)
        weights, anchors = self.representation(distinct_points, workers)
        return AffinityGraph(weights, anchors, node_of_point, self.seed)

    def representation(self, unit_points: Matrix, workers: Workers) -> tuple[CsrArray, Array]:
        """The weights that express each point, and the anchors that they may use."""
        anchors = self._draw_anchors(unit_points)
        return express(unit_points, anchors, self.gamma, self.l1_ratio, workers), anchors

    def _merge_near_duplicates(self, points: Matrix, workers: Workers) -> tuple[Matrix, Array]:
        """Keep one of each set of unit points that lie on one line. Returns those, and each point's row among them."""
        node_of_point = np.arange(points.shape[0])
        min_cosine = _duplicate_cosine(points)
        while True:
            anchors = self._draw_anchors(points)
            groups = _duplicate_groups(points, anchors, min_cosine, workers)
            # A round finds only the duplicates of anchors, so merging all of them could take very many rounds. They
            # do harm only if they are a large part of the points that one anchor has to express.
            most_duplicates = np.bincount(groups).max() - 1
            points_per_anchor = points.shape[0] / len(anchors)
            if most_duplicates < points_per_anchor / 2:
                return points, node_of_point
            _, first_members = np.unique(groups, return_index=True)
            points = points[first_members]
            node_of_point = groups[node_of_point]

    def _draw_anchors(self, points: Matrix) -> Array:
        return sample_rows(points.shape[0], self.n_anchors, self.seed)


def default_n_anchors(n_points: int, n_clusters: int) -> int:
    if n_points <= _MAX_POINTS_FOR_ALL_ANCHORS:
        return n_points
    return max(_MIN_ANCHORS, _ANCHORS_PER_CLUSTER * n_clusters)


def check_memory_for_points(n_points: int, n_entries: int, n_clusters: int) -> None:
    """Refuse points whose graph would not fit in memory."""
    bytes_per_point = _BYTES_PER_POINT + _BYTES_PER_POINT_AND_CLUSTER * n_clusters
    needed = _BYTES_PER_ENTRY * n_entries + bytes_per_point * n_points
    check_memory(needed, f"Subspace clustering of {n_points:,} points", "Use fewer points, or a larger machine.")


def _duplicate_cosine(points: Matrix) -> float:
    """The cosine above which two of these unit points are near-duplicates."""
    left, right = np.random.default_rng(0).integers(points.shape[0], size=(2, _PAIRS_FOR_TYPICAL_ANGLE))
    cosines = (points[left] * points[right]).sum(axis=1)
    typical_angle = math.sqrt(max(0, 1 - np.mean(cosines**2)))  # the root mean square of the sines
    return math.cos(max(_MIN_DUPLICATE_ANGLE, _DUPLICATE_ANGLE_SHARE * typical_angle))


def _duplicate_groups(points: Matrix, anchors: Array, min_cosine: float, workers: Workers) -> Array:
    """A group number for each point. A point is in the group of its nearest anchor if it is a near-duplicate of it."""
    n_points = points.shape[0]
    nearest, cosines = nearest_anchors(points, anchors, workers)
    duplicates = np.flatnonzero(cosines > min_cosine)
    links = scipy.sparse.coo_array((cosines[duplicates], (duplicates, nearest[duplicates])), (n_points, n_points))
    _, groups = connected_components(links, directed=False)
    return np.asarray(groups)
