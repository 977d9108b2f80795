"""Which rows a fold-in refits, beside the users who have just rated."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.factors.fitted_basis import counts_at
from fastmc.factors.history import Merge
from fastmc.factors.model import FoldState, Model, RatedRows
from fastmc.runtime.workers import Workers

# Refitting an item reads all its ratings. To bound the work, it waits until the changes are this share of the others.
_NOTABLE_SHARE = 0.1
# It also goes ahead once their surprise passes this many times the root of its count: half a standard error.
_NOTABLE_SURPRISE = 0.25
_MIN_SURPRISE = 1.0  # more than any one rating brings

# Each time the ratings have grown by this factor, all that was folded in is fitted together, as one call would have
# done it. Without that, small calls cannot revive a factor for which the fit had too few ratings.
_GROWTH_PER_MILESTONE = 1.25

_FEW_RATINGS = 10  # a user with no more depends on each single item, and is cheap to refit


def is_milestone(model: Model, n_ratings_before: int) -> bool:
    """Whether this call has brought the number of ratings past a milestone."""
    n_fitted = _state(model).basis.user_counts.sum()
    passed_before = int(math.log(n_ratings_before / n_fitted, _GROWTH_PER_MILESTONE))
    passed_now = int(math.log(model.items.counts.sum() / n_fitted, _GROWTH_PER_MILESTONE))
    return passed_now > passed_before


def due_items(model: Model, merge: Merge, required: Array, at_milestone: bool, workers: Workers) -> Array:
    """Add the changes to the items' backlog. Marks the items to refit now, and clears their backlog."""
    state = _state(model)
    _add_to_backlog(model, merge, workers)
    waiting = np.flatnonzero(state.pending)
    counts = model.items.counts[waiting]
    has_many_changes = state.pending[waiting] > _NOTABLE_SHARE * (counts - state.pending[waiting])
    is_surprising = np.abs(state.surprise[waiting]) > np.maximum(_MIN_SURPRISE, _NOTABLE_SURPRISE * np.sqrt(counts))

    is_due = np.zeros(len(model.items), bool)
    is_due[waiting] = has_many_changes | is_surprising
    is_due[required] = True
    if at_milestone:
        all_counts = model.items.counts[:-1]
        n_folded_in = all_counts - counts_at(state.basis.item_counts, np.arange(len(all_counts)))
        is_due |= n_folded_in > _NOTABLE_SHARE * (all_counts - n_folded_in)
    state.pending[is_due] = 0
    state.surprise[is_due] = 0
    return is_due


def with_earlier_raters(user_rows: Array, items: RatedRows, model: Model, at_milestone: bool) -> Array:
    """Add the items' raters who were folded in earlier: those with few ratings, or at a milestone all.

    They were fitted to these items as they stood then. If they stayed so, they would hide what is new of the items.
    """
    raters = np.flatnonzero(items.ratings.column_counts())
    counts = model.users.counts[raters]
    was_folded_in = counts > counts_at(_state(model).basis.user_counts, raters)
    return np.union1d(user_rows, raters[was_folded_in & (at_milestone | (counts <= _FEW_RATINGS))])


def _add_to_backlog(model: Model, merge: Merge, workers: Workers) -> None:
    state = _state(model)
    changes = merge.changes
    first_like = model.scale.first_like
    predicted = model.factor_probabilities(changes.users, changes.items, workers)
    expected = np.where(merge.replaced < 0, predicted, merge.replaced >= first_like)
    state.pending[:] += histogram(changes.items, len(model.items))
    state.surprise[:] += np.bincount(changes.items, (changes.levels >= first_like) - expected, len(model.items))


def _state(model: Model) -> FoldState:
    assert model.fold_state is not None
    return model.fold_state
