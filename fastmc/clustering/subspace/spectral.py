"""The spectral embedding of the affinity graph. In it, the points of one subspace lie close together."""

import numpy as np
import scipy.sparse

from fastmc._typing import Array
from fastmc.clustering.sampling import sample_rows
from fastmc.clustering.subspace.self_expression import CsrArray
from fastmc.kernels.arrays import aligned_copy, aligned_zeros, padded_width
from fastmc.kernels.linalg import sparse_products
from fastmc.linalg import inner, inverse_root, leading_subspace, principal_axes, times
from fastmc.runtime.workers import Workers, row_blocks

# Where many links cross between clusters, small and weakly linked sets of points can take clusters of their own.
# Adding a share of the mean degree to each degree prevents that. But it splits real clusters in a clean graph. So the
# share grows with 1 − λ, which measures the crossing links; λ is the last eigenvalue that is used.
_REGULARISATION_SLOPE = 10.0
_MAX_REGULARISATION = 0.5

_POINTS_PER_ANCHOR = 25  # enough to show which anchors belong together; more make the anchors' graph denser

# The eigensolver. More vectors, steps or products make a round slower, and the rounds fewer.
_EXTRA_VECTORS = 6
_STEPS_PER_ROUND = 8
_PRODUCTS_PER_STEP = 4
_MAX_ROUNDS = 25
_TOLERANCE = 1e-3  # for the length of an eigenvector's residual


def spectral_embedding(weights: CsrArray, anchors: Array, n_clusters: int, seed: int, workers: Workers) -> Array:
    """Each point's entries in the graph's leading eigenvectors, at unit length. A point without links gets zeros.

    Let C be the `weights`, with each row at unit length. The graph is |C| + |C|ᵀ. If only some points are anchors, it
    is |C|ᵀ|C| among the anchors, and each point is placed at the weighted sum of its anchors.
    """
    n_points = weights.shape[0]
    links = abs(weights).astype(np.float32)
    links.data *= inverse_root(links.power(2).sum(axis=1)).repeat(np.diff(links.indptr))
    if len(anchors) == n_points:
        embedding = _random_walk_eigenvectors(links + links.T, n_clusters, seed, workers)
    else:
        links = links[:, anchors]
        sample = links[sample_rows(n_points, _POINTS_PER_ANCHOR * len(anchors), seed)]
        anchor_embedding = _random_walk_eigenvectors((sample.T @ sample).tocsr(), n_clusters, seed, workers)
        embedding = _sparse_times_dense(links, anchor_embedding, workers)
    embedding = embedding[:, :n_clusters]
    squared_lengths = np.einsum("ij,ij->i", embedding, embedding)
    return np.asarray(embedding * inverse_root(squared_lengths)[:, None], np.float32)


def _random_walk_eigenvectors(graph: CsrArray, n_vectors: int, seed: int, workers: Workers) -> Array:
    """At least `n_vectors` leading eigenvectors of D⁻¹W, where W is the graph and D holds its regularised degrees."""
    degrees = graph.sum(axis=1)
    shape = graph.shape[0], padded_width(n_vectors + _EXTRA_VECTORS)
    start = aligned_copy(np.random.default_rng(seed).standard_normal(shape, np.float32))
    vectors, eigenvalues = _scaled_eigenvectors(graph, inverse_root(degrees), start, n_vectors, workers)

    regularisation = np.clip(_REGULARISATION_SLOPE * (1 - eigenvalues[n_vectors - 1]), 0, _MAX_REGULARISATION)
    scales = inverse_root((degrees > 0) * (degrees + regularisation * degrees.mean()))
    vectors, _ = _scaled_eigenvectors(graph, scales, vectors, n_vectors, workers)
    return aligned_copy(vectors[:, : padded_width(n_vectors)] * scales[:, None])


def _scaled_eigenvectors(
    graph: CsrArray, scales: Array, start: Array, n_vectors: int, workers: Workers
) -> tuple[Array, Array]:
    """The leading eigenvectors and eigenvalues of SWS, where W is the graph and S = diag(scales).

    A graph in several pieces has a repeated eigenvalue. Subspace iteration finds all its vectors, and Lanczos does not.
    """
    scaled = graph.copy()
    scaled.data *= scales.repeat(np.diff(graph.indptr)) * scales[graph.indices]
    # (SWS + I) / 2 has the same eigenvectors, and no negative eigenvalue. Nodes without links stay at 0.
    shifted = ((scaled + scipy.sparse.diags_array(np.sign(scales))) / 2).tocsr().astype(np.float32)

    def multiply_repeatedly(vectors: Array) -> Array:
        for _ in range(_PRODUCTS_PER_STEP):
            vectors = _sparse_times_dense(shifted, vectors, workers)
        return vectors

    vectors = start
    for _ in range(_MAX_ROUNDS):
        vectors, _ = leading_subspace(multiply_repeatedly, vectors, _STEPS_PER_ROUND, workers)
        products = _sparse_times_dense(shifted, vectors, workers)
        eigenvalues, rotation = principal_axes(inner(vectors, products, workers))
        vectors = times(vectors, rotation, workers)
        products = times(products, rotation, workers)
        errors = np.linalg.norm((products - vectors * eigenvalues)[:, :n_vectors], axis=0)
        if errors.max() < _TOLERANCE:
            break
    return vectors, 2 * eigenvalues - 1


def _sparse_times_dense(sparse: CsrArray, dense: Array, workers: Workers) -> Array:
    out = aligned_zeros(sparse.shape[0], dense.shape[1])

    def multiply(rows: slice) -> None:
        indptr = sparse.indptr[rows.start : rows.stop + 1]
        sparse_products.add_sparse_product(indptr, sparse.indices, sparse.data, dense, out[rows])

    workers.map(multiply, row_blocks(sparse.indptr))
    return out
