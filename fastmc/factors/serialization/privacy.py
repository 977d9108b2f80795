"""What a model gives up when it is saved without who rated what. Its predictions stay the same.

The history is not the only record of the ratings. A user's singular vector, times the items' vectors, rebuilds that
user's row of the pattern. So every value goes from which such a vector could be read.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from fastmc._typing import Array
from fastmc.factors.model import FoldState, Model
from fastmc.factors.pattern import PATTERN_RANK, Pattern
from fastmc.factors.population import Population
from fastmc.linalg import inverse_root, times
from fastmc.runtime.workers import Workers

_FEWEST_RATERS = 5  # with fewer, an item's vector is nearly that of one rater
_USERS_A_COMPONENT = 10  # as many components as users would hold every row exactly
_MOST_LEVERAGE = 0.33  # a user's share of any direction; above this, that direction is nearly the user's row


def without_history(model: Model, workers: Workers) -> Model:
    """A copy to save. It may be of a model that already has no history, and has had users folded in."""
    pattern = model.pattern(workers)
    basis = model.basis(workers)
    fitted_users = pattern.users[: len(basis.user_counts)][basis.user_counts > 0]
    n_components = 1 + len(fitted_users) // _USERS_A_COMPONENT
    strengths = np.where(np.arange(PATTERN_RANK) < n_components, pattern.strengths, 0)
    projection = _safe_projection(fitted_users, strengths)
    fold_state = None
    if model.fold_state is not None:
        basis_items = _shared_vectors(basis.items, basis.item_counts, projection, workers)
        fold_state = FoldState.fresh(replace(basis, items=basis_items, strengths=strengths), len(model.items))
    items = _shared_vectors(pattern.items, model.items.counts[:-1], projection, workers)
    return replace(
        model,
        users=_without_priors(model.users),
        items=_without_priors(model.items),
        history=None,
        times=None,
        known_pattern=Pattern(np.broadcast_to(np.float32(0), pattern.users.shape), items, strengths),
        fold_state=fold_state,
    )


def _safe_projection(users: Array, strengths: Array) -> Array:
    """A matrix that takes from the items' vectors all that users of high leverage have added to them.

    The first component stays whole, as it only tells popularity.
    """
    n_components = np.count_nonzero(strengths)
    tastes = slice(1, n_components)
    leverages = np.einsum("ij,ij->i", users[:, tastes], users[:, tastes])
    exposed = users[leverages > _MOST_LEVERAGE, tastes] * inverse_root(strengths[tastes] ** 2)
    projection = np.diag((strengths > 0).astype(np.float64))
    if len(exposed):
        safe = null_space(exposed.astype(np.float64))
        projection[tastes, tastes] = safe @ safe.T
    return projection


def _shared_vectors(items: Array, counts: Array, projection: Array, workers: Workers) -> Array:
    """The items' vectors, projected. Those of rare items are 0."""
    vectors = times(items, projection, workers)
    vectors[counts < _FEWEST_RATERS] = 0
    return vectors


def _without_priors(population: Population) -> Population:
    """A rated row's prior mean is a known function of its singular vector, and no prediction needs it."""
    is_rated = population.counts > 0
    side = population.side.grown(len(population.side))
    side.prior_means[is_rated] = side.means[is_rated]
    side.tightness[is_rated] = side.tightness[-1]
    if side.kind == "user":  # those of the items serve to fold in new users
        side.shifts[:] = 0
    parts = population.attribute_parts
    if parts is not None:
        parts = np.where(is_rated[:, None], parts[-1], parts)
    return replace(population, side=side, attribute_parts=parts)
