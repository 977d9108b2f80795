"""Adding ratings, users and items to a fitted model without a refit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmc.completion.model import MANY_IDS, Model, mismatch
from fastmc.completion.prior import retighten
from fastmc.completion.side import half_sweep
from fastmc.data.attributes import Attributes
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows, histogram, recoded
from fastmc.errors import InputError, shown
from fastmc.kernels.compiler import Array
from fastmc.runtime.workers import Workers

_ROUNDS, _STEPS_A_ROUND = 3, 4
_NOTABLE_GROWTH = 0.1  # an item is refitted once its ratings grow by this share, which bounds the work


class Refit(NamedTuple):
    """The rows of one side that a fold-in has fitted, and all their ratings."""

    rows: Array
    cells: SparseRows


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
    """A model that has also seen these ratings and attributes, and the users and items that it has refitted.

    The prior stays as it was learned, but for the tightness of those rows.
    """
    model.pattern(workers)
    grown = _grown(model, attributes, ratings)
    for population, tables in (grown.users, attributes[0]), (grown.items, attributes[1]):
        if tables:
            rows = np.unique(np.concatenate([population.rows_of(table.ids) for table in tables]))
            population.describe(tables, rows, workers)
    if ratings is None:
        return grown, []

    user_rows, item_rows = grown.users.rows_of(ratings.users.ids), grown.items.rows_of(ratings.items.ids)
    nobody_known = (user_rows >= len(model.users)).all() and (item_rows >= len(model.items)).all()
    if nobody_known and max(len(user_rows), len(item_rows)) >= MANY_IDS and not allow_unknown:
        raise mismatch("the new ratings", "item", ratings.items.ids, model.items.ids.ids)
    touched, places = np.unique(user_rows, return_inverse=True)
    earlier = _earlier_ratings(grown, touched)
    by_user = _merged(earlier, ratings, places, item_rows, model.scale.levels(ratings.values), workers)
    added = histogram(by_user.columns, len(grown.items)) - histogram(earlier.columns, len(grown.items))
    old_counts = grown.items.counts[:-1].copy()
    grown.users.counts[touched] = by_user.counts
    grown.items.counts[:-1] += added

    if grown.history is None:
        changed = (old_counts == 0) & (added > 0)
        cells = SparseRows.empty(0, len(grown.items)).with_rows(touched, by_user, len(grown.users))
    else:
        rated_now = np.bincount(item_rows, ratings.by_item.counts, len(grown.items))
        changed = rated_now > _NOTABLE_GROWTH * old_counts
        cells = grown.history = grown.history.with_rows(touched, by_user, len(grown.users))
    refitted = np.flatnonzero(changed)
    by_item = SparseRows.empty(0, len(grown.users))
    if len(refitted):
        by_item = cells.select(recoded(cells.columns, changed)).transposed(workers).take(refitted)
    _settle(grown, touched, by_user, refitted, by_item, workers)
    return grown, [Refit(touched, by_user), Refit(refitted, by_item)]


def _grown(model: Model, attributes: tuple[list[Attributes], list[Attributes]], ratings: Ratings | None) -> Model:
    """A copy with room for every id that the tables and the ratings name."""
    populations = []
    for population, tables, kind in (model.users, attributes[0], "users"), (model.items, attributes[1], "items"):
        ids = population.ids if ratings is None else population.ids.extended(getattr(ratings, kind).ids)
        for table in tables:
            ids = ids.extended(table.ids)
        populations.append(population.with_ids(ids))
    users, items = populations
    history, pattern = model.history, model.known_pattern
    if history is not None:
        history = history.grown(len(users), len(items))
    if pattern is not None:
        pattern = pattern.grown(len(users), len(items))
    return replace(model, users=users, items=items, history=history, known_pattern=pattern)


def _earlier_ratings(model: Model, users: Array) -> SparseRows:
    if model.history is not None:
        return model.history.take(users)
    if (known := model.users.counts[users] > 0).any():
        raise InputError(
            f"The model has earlier ratings by user {shown(model.users.ids.ids[users[known][0]])}, but was saved "
            "without them (history=False). It can fold in only new users."
        )
    return SparseRows.empty(len(users), len(model.items))


def _merged(
    earlier: SparseRows, ratings: Ratings, places: Array, item_rows: Array, levels: Array, workers: Workers
) -> SparseRows:
    """The touched users' ratings, where a new one replaces an earlier one of the same pair."""
    new = ratings.by_user
    by_item = SparseRows.from_cells(
        np.concatenate([earlier.columns, item_rows[new.columns]]),
        np.concatenate([earlier.row_numbers(), places.astype(np.uint32)[new.row_numbers()]]),
        np.concatenate([earlier.codes, levels[new.codes]]),
        (earlier.n_columns, earlier.n_rows),
        workers,
    )
    by_user = by_item.transposed(workers)
    keep = np.ones(by_user.n_cells, bool)
    keep[by_user.repeats()] = False
    return by_user.select(keep)


def _settle(
    model: Model, users: Array, by_user: SparseRows, items: Array, by_item: SparseRows, workers: Workers
) -> None:
    """Give the changed rows their new place in the pattern, and fit them against all the others."""
    pattern, is_variational = model.pattern(workers), model.solver != "map"
    turns = [
        (model.users, users, by_user, model.items, pattern),
        (model.items, items, by_item, model.users, pattern.transposed()),
    ]
    for population, rows, cells, other, vectors in turns:
        vectors.users[rows] = vectors.project(cells, other.counts, workers)
        population.refresh_prior(rows, vectors.users[rows], workers)
    for population, rows, cells, other, _ in turns * _ROUNDS:
        part = population.side.take(rows)
        for _ in range(_STEPS_A_ROUND):
            half_sweep(part, other.side, cells, model.level_table, workers, with_variances=is_variational)
            if is_variational:
                retighten(part, workers)
        population.side.put(rows, part)
