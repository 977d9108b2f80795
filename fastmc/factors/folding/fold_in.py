"""A fold-in: merge the new ratings into the history, and refit the rows that they concern.

The prior and the pattern's basis stay as the fit learned them. So nothing that one fold-in computes feeds back into
itself in the next, and the result hardly depends on how the ratings are batched.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.attributes import Attributes
from fastmc.data.ids import IdMap
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.errors import InputError
from fastmc.factors.fitted_basis import damped_vectors, sums_of_raters
from fastmc.factors.folding.batch_checks import check_room_for_batch, check_some_are_known, check_users_are_new
from fastmc.factors.folding.online_update import OnlineItems
from fastmc.factors.folding.refit_policy import due_items, is_milestone, with_earlier_raters
from fastmc.factors.history import Merge, RatingList, Times, merged
from fastmc.factors.model import FoldState, Model, RatedRows
from fastmc.factors.priors.regression import update_tightness
from fastmc.picks.events import Events
from fastmc.runtime.workers import Workers

# A step size for each sweep. Many rows that move together need more sweeps, and gain from over-relaxation.
_STEP_SIZES = (1.0,) * 12
_MILESTONE_STEP_SIZES = (1.4,) * 22 + (1.0,) * 2


def fold_in(
    model: Model,
    ratings: Ratings | None,
    attributes: Mapping[Kind, list[Attributes]],
    allow_unknown: bool,
    workers: Workers,
) -> Model:
    """A copy of the model that has also seen these ratings and attributes."""
    new_ids = {kind: [table.ids for table in attributes[kind]] for kind in KINDS}
    if ratings is not None:
        new_ids["user"].insert(0, ratings.users.ids)
        new_ids["item"].insert(0, ratings.items.ids)
    grown = replace(model, known_pattern=model.pattern(workers)).with_ids(new_ids)
    described = {kind: _set_attributes(grown, kind, attributes[kind], workers) for kind in KINDS}

    batch = RatingList.empty()
    if ratings is not None:
        check_room_for_batch(ratings)
        batch = RatingList.of(ratings, grown.users.ids, grown.items.ids, model.scale.levels(ratings.values))
        if not allow_unknown:
            check_some_are_known(model.users, model.items, ratings, batch)
    merge = _merge_into_history(grown, batch, ratings, workers)

    refitted: dict[Kind, RatedRows] = {}
    if len(merge.changes.users) or any(map(len, described.values())):
        grown.fold_state = grown.fold_state or FoldState.fresh(model.basis(workers), len(grown.items))
        refitted = _refit(grown, merge, described, workers)
    grown.finish_fold_in(refitted, workers)

    features = grown.pick_features(attributes)
    if grown.events is None:
        grown.picks = model.picks.after_private_fold_in(Events(merge.history), features, workers)
    else:
        grown.picks = model.picks.after_fold_in(grown.events, features)
    return grown


def with_only_users(model: Model, ids: IdMap, history: ReadableRows, times: Times | None, workers: Workers) -> Model:
    """A view of the model with these users in place of its own. They are fitted to `history`, and the items stay."""
    view = replace(model, users=model.users.of_strangers(ids, history.counts), history=history, times=times)
    view.uses_neighbours = False  # these users must not learn from each other
    rows = np.flatnonzero(history.counts)
    if len(rows):
        users = RatedRows(rows, history.take(rows))
        vectors = model.basis(workers).user_vectors(users.ratings, model.items.counts, workers)
        view.users.refresh_prior(rows, vectors, workers)
        _step(view, "user", users, _STEP_SIZES, workers)
    return view


def _set_attributes(model: Model, kind: Kind, tables: list[Attributes], workers: Workers) -> Array:
    """Returns the rows that must be refitted for their new attributes."""
    if not tables:
        return np.empty(0, np.uint32)
    population = model.population(kind)
    rows = np.unique(np.concatenate([population.rows_of(table.ids) for table in tables]))
    changed = population.set_attributes(tables, rows, workers)
    return changed[:0] if model.history is None else changed


def _merge_into_history(model: Model, batch: RatingList, ratings: Ratings | None, workers: Workers) -> Merge:
    """A model without a history stays so. Then the result's history holds only the batch."""
    is_timed = ratings is not None and ratings.cells.has_times
    if model.history is None:
        check_users_are_new(model.users, batch)
        return merged(SparseRows.empty(len(model.users), len(model.items)), None, batch, is_timed, workers)
    merge = merged(model.history, model.times, batch, is_timed, workers)
    if ratings is not None and ratings.cells.time_error and model.times is not None and (merge.replaced >= 0).any():
        raise InputError(f"{ratings.cells.time_error} The times decide which of a pair's ratings counts.")
    model.history = merge.history
    model.times = merge.times
    return merge


def _refit(model: Model, merge: Merge, described: Mapping[Kind, Array], workers: Workers) -> dict[Kind, RatedRows]:
    """Update the counts, choose the rows to refit, and refit them."""
    history = merge.history
    user_rows = np.union1d(merge.changes.users, described["user"])
    old_item_counts = model.items.counts[:-1].copy()
    model.users.counts[user_rows] = history.counts[user_rows]
    model.items.counts[:-1] += histogram(merge.changes.items[merge.replaced < 0], len(model.items))
    at_milestone = is_milestone(model, old_item_counts.sum())

    online_items = None
    if model.history is None:
        is_rated_now = model.items.counts[:-1] > old_item_counts
        items = _items_with_ratings(history, is_rated_now & (old_item_counts == 0), workers)
        online_items = OnlineItems(model, _items_with_ratings(history, is_rated_now & (old_item_counts > 0), workers))
    else:
        is_due = due_items(model, merge, described["item"], at_milestone, workers)
        items = _items_with_ratings(history, is_due, workers)
        user_rows = with_earlier_raters(user_rows, items, model, at_milestone)
    users = RatedRows(user_rows, history.gather(user_rows))

    _place_in_pattern(model, users, items, workers)
    if online_items is not None:
        online_items.place_in_pattern(workers)
    for step_size in _MILESTONE_STEP_SIZES if at_milestone else _STEP_SIZES:
        _step(model, "user", users, [step_size], workers)
        _step(model, "item", items, [step_size], workers)
        if online_items is not None:
            online_items.step(workers)
    return {"user": users, "item": items}


def _items_with_ratings(by_user: ReadableRows, is_wanted: Array, workers: Workers) -> RatedRows:
    rows = np.flatnonzero(is_wanted)
    if not len(rows):
        return RatedRows(rows, SparseRows.empty(0, by_user.n_rows))
    if by_user.is_stored:
        return RatedRows(rows, by_user.transposed(workers).gather(rows))
    wanted_cells = by_user.select(recoded(by_user.columns, is_wanted))
    return RatedRows(rows, wanted_cells.transposed(workers).take(rows))


def _place_in_pattern(model: Model, users: RatedRows, items: RatedRows, workers: Workers) -> None:
    """Give the rows their singular vectors, and the prior means that go with those."""
    pattern = model.pattern(workers)
    pattern.users[users.rows] = model.basis(workers).user_vectors(users.ratings, model.items.counts, workers)
    model.users.refresh_prior(users.rows, pattern.users[users.rows], workers)

    sums = sums_of_raters(pattern, items.ratings, model.users.counts, workers)
    pattern.items[items.rows] = damped_vectors(sums, items.ratings.counts)
    model.items.refresh_prior(items.rows, pattern.items[items.rows], workers)


def _step(model: Model, kind: Kind, refit: RatedRows, step_sizes: Sequence[float], workers: Workers) -> None:
    if not len(refit.rows):
        return
    side = model.population(kind).side
    part = side.take(refit.rows)
    for step_size in step_sizes:
        model.half_sweep(part, refit.ratings, workers, step_size).newton_step()
        if model.has_variances:
            update_tightness(part, workers)
    side.put(refit.rows, part)
