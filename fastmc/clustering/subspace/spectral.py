"""The spectral step: from self-expression to a place for each point, where its subspace is a tight bunch."""

import numpy as np
import scipy.sparse

from fastmc._typing import Array
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.self_expression import Sparse
from fastmc.kernels.arrays import aligned_copy, aligned_zeros, padded_width
from fastmc.kernels.linalg import sparse_products
from fastmc.linalg import inner, inverse_root, leading_subspace, principal_axes, times
from fastmc.runtime.workers import Workers, row_blocks

# In a leaky graph, small loosely linked bunches take clusters of their own, unless a share of the mean degree is
# added to each. In a tight one that would split real clusters, so the share follows the leak.
_EXTRA_DEGREE_A_LEAK, _MOST_EXTRA_DEGREE = 10.0, 0.5
_SPARE_VECTORS = 6
_STEPS_A_ROUND, _PRODUCTS_A_STEP, _MOST_ROUNDS = 8, 4, 25
_TOLERANCE = 1e-3  # of an eigenvector's residual
_POINTS_AN_ANCHOR = 25  # suffice to show which anchors go together


def spectral_embedding(weights: Sparse, anchors: Array, count: int, seed: int, workers: Workers) -> Array:
    """Each point's entries in the graph's `count` leading eigenvectors, at unit length; 0 if it has no link.

    With rows of C at unit length, the graph is |C| + |C|ᵀ. Where only some points are anchors it is |C|ᵀ|C|, among
    the anchors, and a point lies where its anchors do.
    """
    links = abs(weights).astype(np.float32)
    links.data *= inverse_root(links.power(2).sum(axis=1)).repeat(np.diff(links.indptr))
    if len(anchors) == links.shape[0]:
        places = _walk_vectors(links + links.T, count, seed, workers)
    else:
        links = links[:, anchors]
        some = links[sample_rows(links.shape[0], _POINTS_AN_ANCHOR * len(anchors), seed)]
        places = _product(links, _walk_vectors((some.T @ some).tocsr(), count, seed, workers), workers)
    places = places[:, :count]
    return np.asarray(places * inverse_root(np.einsum("ij,ij->i", places, places))[:, None], np.float32)


def _walk_vectors(graph: Sparse, count: int, seed: int, workers: Workers) -> Array:
    """The leading eigenvectors of D⁻¹W, with the degrees D raised for the leak."""
    degrees, shape = graph.sum(axis=1), (graph.shape[0], padded_width(count + _SPARE_VECTORS))
    start = aligned_copy(np.random.default_rng(seed).standard_normal(shape, np.float32))
    vectors, values = _eigenvectors(graph, inverse_root(degrees), start, count, workers)
    extra = np.clip(_EXTRA_DEGREE_A_LEAK * (1 - values[count - 1]), 0, _MOST_EXTRA_DEGREE)
    scales = inverse_root((degrees > 0) * (degrees + extra * degrees.mean()))
    vectors, _ = _eigenvectors(graph, scales, vectors, count, workers)
    return aligned_copy(vectors[:, : padded_width(count)] * scales[:, None])


def _eigenvectors(graph: Sparse, scales: Array, vectors: Array, count: int, workers: Workers) -> tuple[Array, Array]:
    """Of the graph scaled on both sides. A block method finds a repeated eigenvalue, which Lanczos misses."""
    scaled = graph.copy()
    scaled.data *= scales.repeat(np.diff(graph.indptr)) * scales[graph.indices]
    lazy_walk = ((scaled + scipy.sparse.diags_array(np.sign(scales))) / 2).tocsr().astype(np.float32)

    def walk(vectors: Array) -> Array:
        for _ in range(_PRODUCTS_A_STEP):
            vectors = _product(lazy_walk, vectors, workers)
        return vectors

    for _ in range(_MOST_ROUNDS):
        vectors, _ = leading_subspace(walk, vectors, _STEPS_A_ROUND, workers)
        image = _product(lazy_walk, vectors, workers)
        values, axes = principal_axes(inner(vectors, image, workers))
        vectors, image = times(vectors, axes, workers), times(image, axes, workers)
        if np.linalg.norm((image - vectors * values)[:, :count], axis=0).max() < _TOLERANCE:
            break
    return vectors, 2 * values - 1


def _product(matrix: Sparse, x: Array, workers: Workers) -> Array:
    out = aligned_zeros(matrix.shape[0], x.shape[1])
    cells = matrix.indices, matrix.data
    workers.map(
        lambda at: sparse_products.add_sparse_product(matrix.indptr[at.start : at.stop + 1], *cells, x, out[at]),
        row_blocks(matrix.indptr),
    )
    return out
