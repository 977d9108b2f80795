"""Adding ratings, users and items to a fitted model without a refit.

The prior and the pattern's basis stay as the fit learned them. So nothing that one fold-in computes feeds back into
itself in the next, and the result hardly depends on how the ratings are batched.
"""

import math
from dataclasses import replace

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.attributes import Attributes
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.errors import InputError, shown
from fastmc.factors.history import NO_TIME, Batch, Merge, Times, merged
from fastmc.factors.model import MANY_IDS, FoldState, Model, Refit, mismatch
from fastmc.factors.online_update import update_online
from fastmc.factors.pattern import FittedBasis, bounded, counts_at, damping
from fastmc.factors.population import Population
from fastmc.factors.priors.regression import retighten
from fastmc.factors.side import half_sweep
from fastmc.runtime.workers import Workers

_STRIDES = (1.0,) * 12  # one for each sweep

# Each time the ratings have grown by this factor, all that was folded in is fitted together, as one call would have
# done it. Without that, small calls cannot revive a factor for which the fit had too few ratings.
_GROWTH_A_MILESTONE = 1.25
_MILESTONE_STRIDES = (1.4,) * 22 + (1.0,) * 2  # the sides move in turn, so each does well to go past its optimum

_FEW_RATINGS = 10  # a user with no more leans on each single item, and is cheap to refit

# Refitting an item reads all its ratings. So it waits until this share of them has changed, which bounds the work,
_NOTABLE_SHARE = 0.1
# or until their surprise passes this many times the root of its count: about half a standard error of its bias.
_NOTABLE_SURPRISE = 0.25
_LEAST_SURPRISE = 1.0  # more than any one rating brings


def with_unrated(model: Model, attributes: tuple[list[Attributes], list[Attributes]], workers: Workers) -> Model:
    """The model, and the ids that only its tables of attributes name."""
    if not any(attributes):
        return model
    grown = _grown(model, attributes, None)
    for old, new, tables in (model.users, grown.users, attributes[0]), (model.items, grown.items, attributes[1]):
        if len(new) > len(old):
            new.describe(tables, np.arange(len(old), len(new)), workers)
    return grown


def fold_in(
    model: Model,
    ratings: Ratings | None,
    attributes: tuple[list[Attributes], list[Attributes]],
    allow_unknown: bool,
    workers: Workers,
) -> tuple[Model, list[Refit]]:
    """A model that has also seen these ratings and attributes, and the users and items that it has refitted."""
    model = replace(model, known_pattern=model.pattern(workers))
    basis = model.basis(workers)
    grown = _grown(model, attributes, ratings)
    for population, tables in (grown.users, attributes[0]), (grown.items, attributes[1]):
        if tables:
            rows = np.unique(np.concatenate([population.rows_of(table.ids) for table in tables]))
            population.describe(tables, rows, workers)
    if ratings is None:
        return grown, []

    batch = _batch_of(ratings, grown)
    if not allow_unknown:
        _check_some_are_known(model, ratings, batch)
    merge = merged(_history_for(grown, batch), grown.times, batch, ratings.cells.has_times, workers)
    if model.times is not None and ratings.cells.time_error and (merge.replaced >= 0).any():
        raise InputError(f"{ratings.cells.time_error} The times decide which of a pair's ratings counts.")
    if grown.history is not None:
        grown.history = merge.history
        grown.times = merge.times
    if not len(merge.changes.users):
        return grown, []

    grown.fold_state = grown.fold_state or FoldState.fresh(basis, len(grown.items))
    old_counts = grown.items.counts[:-1].copy()
    changed_users = np.unique(merge.changes.users)
    users = Refit(changed_users, merge.history.take(changed_users))
    grown.users.counts[users.rows] = users.cells.counts
    grown.items.counts[:-1] += histogram(merge.changes.items[merge.replaced < 0], len(grown.items))

    is_milestone = _passes_milestone(old_counts.sum(), grown.items.counts.sum(), basis)
    if grown.history is None:
        is_rated_now = grown.items.counts[:-1] > old_counts
        items = _items_with_ratings(merge.history, is_rated_now & (old_counts == 0), workers)
        known_items = _items_with_ratings(merge.history, is_rated_now & (old_counts > 0), workers)
    else:
        is_due = _due_items(grown, grown.fold_state, merge, is_milestone, workers)
        items = _items_with_ratings(merge.history, is_due, workers)
        users = _with_earlier_raters(users, items, grown, is_milestone, workers)
        known_items = None
    _place_in_pattern(grown, users, items, known_items, workers)
    _settle(grown, users, items, known_items, _MILESTONE_STRIDES if is_milestone else _STRIDES, workers)
    return grown, [users, items]


def _grown(model: Model, attributes: tuple[list[Attributes], list[Attributes]], ratings: Ratings | None) -> Model:
    """A copy with room for every id that the tables and the ratings name."""
    populations = []
    for population, tables, kind in (model.users, attributes[0], "users"), (model.items, attributes[1], "items"):
        ids = population.ids if ratings is None else population.ids.extended(getattr(ratings, kind).ids)
        for table in tables:
            ids = ids.extended(table.ids)
        populations.append(population.with_ids(ids))
    users, items = populations
    return replace(
        model,
        users=users,
        items=items,
        history=model.history and model.history.grown(len(users), len(items)),
        known_pattern=model.known_pattern and model.known_pattern.grown(len(users), len(items)),
        fold_state=model.fold_state and model.fold_state.grown(len(items)),
    )


def _batch_of(ratings: Ratings, model: Model) -> Batch:
    rows = ratings.by_user
    times = Times.of(ratings)
    return Batch(
        users=model.users.rows_of(ratings.users.ids).repeat(rows.counts),
        items=recoded(rows.columns, model.items.rows_of(ratings.items.ids)),
        levels=recoded(rows.codes, model.scale.levels(ratings.values)),
        times=np.full(len(ratings), NO_TIME) if times is None else times.numbers(rows),
    )


def _check_some_are_known(model: Model, ratings: Ratings, batch: Batch) -> None:
    nobody_is_known = batch.users.min() >= len(model.users) and batch.items.min() >= len(model.items)
    if nobody_is_known and max(len(ratings.users), len(ratings.items)) >= MANY_IDS:
        raise mismatch("the new ratings", "item", ratings.items.ids, model.items.ids.ids)


def _history_for(model: Model, batch: Batch) -> ReadableRows:
    """The model's history, or an empty one if the batch needs none."""
    if model.history is not None:
        return model.history
    if (is_known := model.users.counts[batch.users] > 0).any():
        user = model.users.ids.ids[batch.users[is_known.argmax()]]
        raise InputError(
            f"The model has earlier ratings by user {shown(user)}, but was saved without them (history=False). "
            "It can fold in only new users."
        )
    return SparseRows.empty(len(model.users), len(model.items))


def _due_items(model: Model, state: FoldState, merge: Merge, is_milestone: bool, workers: Workers) -> Array:
    """Add the changes to the items' backlog. Marks the items to refit now, and clears their backlog."""
    changes = merge.changes
    first_like = model.scale.first_like
    predicted = model.probabilities(changes.users, changes.items, workers)
    expected = np.where(merge.replaced < 0, predicted, merge.replaced >= first_like)
    state.pending[:] += histogram(changes.items, len(model.items))
    state.surprise[:] += np.bincount(changes.items, (changes.levels >= first_like) - expected, len(model.items))

    waiting = np.flatnonzero(state.pending)
    counts = model.items.counts[waiting]
    has_many_changes = state.pending[waiting] > _NOTABLE_SHARE * counts
    is_surprising = np.abs(state.surprise[waiting]) > np.maximum(_LEAST_SURPRISE, _NOTABLE_SURPRISE * np.sqrt(counts))
    is_due = np.zeros(len(model.items), bool)
    is_due[waiting] = has_many_changes | is_surprising
    if is_milestone:
        n_folded_in = model.items.counts[:-1] - counts_at(state.basis.item_counts, np.arange(len(model.items)))
        is_due |= n_folded_in > _NOTABLE_SHARE * model.items.counts[:-1]
    state.pending[is_due] = 0
    state.surprise[is_due] = 0
    return is_due


def _with_earlier_raters(users: Refit, items: Refit, model: Model, is_milestone: bool, workers: Workers) -> Refit:
    """Add the items' raters who were folded in earlier: those with few ratings, or at a milestone all.

    They were fitted to these items as they stood then. Left so, they would explain away what is news of the items.
    """
    assert model.history is not None
    raters = np.unique(items.cells.columns)
    counts = model.users.counts[raters]
    was_folded_in = counts > counts_at(model.basis(workers).user_counts, raters)
    rows = np.union1d(users.rows, raters[was_folded_in & (is_milestone | (counts <= _FEW_RATINGS))])
    return users if len(rows) == len(users.rows) else Refit(rows, model.history.take(rows))


def _passes_milestone(n_before: int, n_after: int, basis: FittedBasis) -> bool:
    n_fitted = basis.user_counts.sum()
    before, after = (int(math.log(count / n_fitted, _GROWTH_A_MILESTONE)) for count in (n_before, n_after))
    return after > before


def _items_with_ratings(by_user: ReadableRows, is_wanted: Array, workers: Workers) -> Refit:
    rows = np.flatnonzero(is_wanted)
    if not len(rows):
        return Refit(rows, SparseRows.empty(0, by_user.n_rows))
    return Refit(rows, by_user.select(recoded(by_user.columns, is_wanted)).transposed(workers).take(rows))


def _place_in_pattern(model: Model, users: Refit, items: Refit, known_items: Refit | None, workers: Workers) -> None:
    """Give the rows their vectors, and the prior means that go with those: users from the basis, items from users."""
    pattern = model.pattern(workers)
    pattern.users[users.rows] = model.basis(workers).user_vectors(users.cells, model.items.counts, workers)
    model.users.refresh_prior(users.rows, pattern.users[users.rows], workers)

    sums = pattern.sums_of_raters(items.cells, model.users.counts, workers)
    pattern.items[items.rows] = bounded(sums, items.cells.counts)
    model.items.refresh_prior(items.rows, pattern.items[items.rows], workers)

    if known_items is not None:
        counts = model.items.counts[known_items.rows]
        sums = pattern.sums_of_raters(known_items.cells, model.users.counts, workers)
        sums += pattern.items[known_items.rows] / damping(counts - known_items.cells.counts)
        pattern.items[known_items.rows] = bounded(sums, counts)


def _settle(
    model: Model, users: Refit, items: Refit, known_items: Refit | None, strides: tuple[float, ...], workers: Workers
) -> None:
    """Fit the changed rows against all the others. Of `known_items`, only the new ratings are at hand."""
    before = None if known_items is None else model.items.side.take(known_items.rows)
    for stride in strides:
        _step(model, model.users, users, model.items, stride, workers)
        _step(model, model.items, items, model.users, stride, workers)
        if known_items is not None and before is not None:
            update_online(model, known_items.rows, known_items.cells, before, workers)


def _step(model: Model, own: Population, refit: Refit, other: Population, stride: float, workers: Workers) -> None:
    if not len(refit.rows):
        return
    is_variational = model.solver != "map"
    part = own.side.take(refit.rows)
    half_sweep(part, other.side, refit.cells, model.likelihood, workers, with_variances=is_variational, stride=stride)
    if is_variational:
        retighten(part, workers)
    own.side.put(refit.rows, part)
