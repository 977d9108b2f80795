"""Clustering by choice: by who rated what, and not by the values of the ratings.

A user or an item becomes a point: its direction among the singular vectors of the 0/1 matrix of who rated what.
The first singular vector is left out, because it measures only popularity.
"""

from typing import Literal

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.factors.model import Model
from fastmc.factors.pattern import chance_strength, damping
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.factors.row_evidence import POINT_ROW, zero_evidence
from fastmc.linalg import inverse_root
from fastmc.runtime.workers import Workers

Basis = Literal["opinion", "choice"]

_MIN_VECTOR_WEIGHT = 0.02  # above 0, so that a caller can get segments even of purely random choices
_PRECISION_OF_ONE_RATING = 2.0  # a higher one gives the members higher probabilities

# A point has unit length even if it rests on one rating, and the row itself has shaped the singular vectors. So only
# a share of its evidence counts for the probability: this one for a row of mean length, and a power of the length.
_KEPT_SHARE = 0.35
_KEPT_SHARE_POWER = 1 / 3

# A singular vector shows a community if it passes both tests. Stricter values miss faint communities.
_MIN_RATIO_TO_NOISE = 1.03
_MAX_SHARE_OF_POPULARITY = 0.5  # of the vector's squared length
_POPULARITY_DEGREE = 3  # of the polynomial in the items' counts that stands for popularity
_ITEMS_FOR_POPULARITY = 20_000


def choice_points(model: Model, kind: Kind, rows: Array | slice, workers: Workers) -> Array:
    """The points of these rows, each scaled to a mean square of 1.

    A singular vector has more weight the further its singular value is above that of random choices.
    """
    columns = slice(1, 1 + MIXTURE_WIDTH)
    pattern = model.pattern(workers)
    vectors = pattern.users if kind == "user" else pattern.items
    weights = np.sqrt(1 - 1 / np.maximum(_ratios_to_noise(model, workers)[columns], 1) ** 2)
    points = vectors[rows, columns] * np.maximum(weights, _MIN_VECTOR_WEIGHT)
    mean_squares = np.einsum("ij,ij->i", points, points) / MIXTURE_WIDTH
    return aligned_copy(points * inverse_root(mean_squares)[:, None])


def choice_evidence(points: Array, counts: Array) -> Array:
    """The points as evidence for a mixture. A point is more precise if its row has more ratings."""
    diagonal = np.arange(MIXTURE_WIDTH)
    evidence = zero_evidence(len(counts))
    evidence[:, POINT_ROW] = points
    evidence[:, diagonal, diagonal] = _PRECISION_OF_ONE_RATING * np.sqrt(counts[:, None])
    return evidence


def kept_evidence(counts: Array, mean_count: float) -> Array:
    """The share of each point's evidence that gives calibrated probabilities."""
    return np.asarray(np.minimum(1, _KEPT_SHARE * (counts / mean_count) ** _KEPT_SHARE_POWER))


def count_communities(model: Model, workers: Workers) -> int:
    """Estimate the number of groups by choice: k groups raise k − 1 singular values above the noise.

    Nobody rates an item twice, and this can raise further singular values. Their vectors follow the items'
    popularity, so such vectors do not count.
    """
    is_above_noise = _ratios_to_noise(model, workers) > _MIN_RATIO_TO_NOISE
    is_community = is_above_noise & (_shares_of_popularity(model, workers) < _MAX_SHARE_OF_POPULARITY)
    return 1 + int(np.count_nonzero(is_community[1:]))


def _ratios_to_noise(model: Model, workers: Workers) -> Array:
    """Each singular value, divided by the largest one that random choices would give."""
    basis = model.basis(workers)
    return basis.strengths / chance_strength(basis.user_counts, basis.item_counts)


def _shares_of_popularity(model: Model, workers: Workers) -> Array:
    """The share of each of the items' singular vectors that a smooth function of the items' counts explains."""
    rows = sample_rated_rows(model.items, _ITEMS_FOR_POPULARITY, seed=0)
    counts = model.items.counts[rows]
    vectors = model.pattern(workers).items[rows].astype(np.float64)
    popularity = 2 * np.sqrt(counts / counts.max()) - 1  # from −1 to 1
    regressors = np.polynomial.legendre.legvander(popularity, _POPULARITY_DEGREE) / damping(counts)
    coefficients = np.linalg.lstsq(regressors, vectors)[0]
    return np.asarray(np.linalg.norm(regressors @ coefficients, axis=0) ** 2)
