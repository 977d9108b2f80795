"""Where each row lies by what it rates, or is rated by: its direction among the singular vectors of that pattern."""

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

_CLEARLY_ABOVE_CHANCE = 1.03
_LEAST_SIGNAL = 0.02  # so that even chance can be sliced, on request
_PRECISION = 2.0  # of a direction that rests on one rating
_MOST_POPULARITY = 0.5  # the share of a vector that counts may explain
_ITEMS_TO_CHECK = 20_000


def choice_points(model: Model, kind: Kind, rows: Array | slice, workers: Workers) -> Array:
    """At a mean square of 1. A vector counts as far as it stands above chance; the first only tells popularity."""
    pattern, columns = model.pattern(workers), slice(1, 1 + MIXTURE_WIDTH)
    signal = np.sqrt(1 - 1 / np.maximum(_above_chance(model, workers)[columns], 1) ** 2)
    points = (pattern.users if kind == "user" else pattern.items)[rows, columns] * np.maximum(signal, _LEAST_SIGNAL)
    return aligned_copy(points * inverse_root(np.einsum("ij,ij->i", points, points) / MIXTURE_WIDTH)[:, None])


def choice_evidence(points: Array, counts: Array) -> Array:
    evidence = zero_evidence(len(counts))
    evidence[:, POINT_ROW] = points
    evidence[:, range(MIXTURE_WIDTH), range(MIXTURE_WIDTH)] = _PRECISION * np.sqrt(counts[:, None])
    return evidence


def count_communities(model: Model, workers: Workers) -> int:
    """k communities lift k − 1 singular values above chance. Nobody picks an item twice, which can lift more, but
    their vectors follow the items' counts."""
    rows = sample_rated_rows(model.items, _ITEMS_TO_CHECK, 0)
    counts, vectors = model.items.counts[rows], model.pattern(workers).items[rows].astype(np.float64)
    curves = np.polynomial.legendre.legvander(2 * np.sqrt(counts / counts.max()) - 1, 3) / damping(counts)
    explained = np.linalg.norm(curves @ np.linalg.lstsq(curves, vectors)[0], axis=0) ** 2
    is_community = (_above_chance(model, workers) > _CLEARLY_ABOVE_CHANCE) & (explained < _MOST_POPULARITY)
    return 1 + int(np.count_nonzero(is_community[1:]))


def _above_chance(model: Model, workers: Workers) -> Array:
    basis = model.basis(workers)
    return basis.strengths / chance_strength(basis.user_counts, basis.item_counts)
