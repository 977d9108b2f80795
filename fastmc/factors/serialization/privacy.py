"""What a model gives up when it is saved without who rated what. Its predictions stay the same.

The history is not the only record of the ratings. A user's singular vector, times the items' vectors, rebuilds that
user's row of the pattern. So every value goes from which such a vector could be read.
"""

from dataclasses import replace

import numpy as np
import scipy

from fastmc._typing import Array
from fastmc.factors.model import Model
from fastmc.factors.pattern import PATTERN_RANK, Pattern
from fastmc.factors.population import Population
from fastmc.linalg import inverse_root, times
from fastmc.runtime.workers import Workers

_FEWEST_RATERS = 5  # with fewer, an item's vector is nearly that of one rater
_USERS_PER_COMPONENT = 10  # as many components as users would hold every row exactly
_MOST_LEVERAGE = 0.33  # a user's share of any direction; above this, that direction is nearly the user's row


def without_history(model: Model, workers: Workers) -> Model:
    """A copy to save. It may be of a model that already has no history, and has had users folded in."""
    items, strengths = _saved_pattern(model, workers)
    items[model.items.counts[:-1] < _FEWEST_RATERS] = 0
    no_users = np.broadcast_to(np.float32(0), (len(model.users), PATTERN_RANK))
    return replace(
        model,
        users=_without_priors(model.users),
        items=_without_priors(model.items),
        history=None,
        times=None,
        known_pattern=Pattern(no_users, items, strengths),
        picks=model.picks.without_history(workers),
        fold_state=None,  # its differences from the rest of the model would show the ratings that were folded in
    )


def _saved_pattern(model: Model, workers: Workers) -> tuple[Array, Array]:
    """The items' vectors and the strengths. They are the basis for the users that are folded into the file."""
    pattern = model.pattern(workers)
    if model.history is None:
        # Its basis is safe already. It must stay, or a chain of files would diverge as a power iteration does.
        basis = model.basis(workers).items
        items = pattern.items.copy()
        np.copyto(items[: len(basis)], basis, where=basis.any(axis=1, keepdims=True))
        return items, pattern.strengths

    n_components = 1 + np.count_nonzero(model.users.counts) // _USERS_PER_COMPONENT
    strengths = np.where(np.arange(PATTERN_RANK) < n_components, pattern.strengths, 0)
    users = pattern.users
    item_scales = np.ones(PATTERN_RANK)
    if model.fold_state is not None:  # fold-ins have lengthened the columns
        users = users * _unit_scales(users)
        item_scales = _unit_scales(pattern.items)
    return times(pattern.items, item_scales[:, None] * _safe_projection(users, strengths), workers), strengths


def _unit_scales(vectors: Array) -> Array:
    return inverse_root(np.einsum("ij,ij->j", vectors, vectors))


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
        safe = scipy.linalg.null_space(exposed.astype(np.float64))
        projection[tastes, tastes] = safe @ safe.T
    return projection


def _without_priors(population: Population) -> Population:
    """A rated row's prior mean is a known function of its singular vector, and no prediction needs it."""
    is_rated = population.counts > 0
    side = population.side.grown(len(population.side))
    side.prior_means[is_rated] = side.means[is_rated]
    side.tightness[is_rated] = side.tightness[-1]
    parts = population.attribute_parts
    if parts is not None:
        parts = np.where(is_rated[:, None], parts[-1], parts)
    return replace(population, side=side, attribute_parts=parts)
