"""From implicit data to a model: a fit, and the fold-ins after it."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.clicks.click_model import CODE_COUNTS, ClickIds, ClickModel, click_events, count_codes
from fastmc.data.array_ops import histogram
from fastmc.data.attributes import Attributes
from fastmc.data.conventions import ClickConventions
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.data.times import NO_TIME
from fastmc.factors.folding.batch_checks import check_room_for_batch, check_some_are_known, check_users_are_new
from fastmc.factors.history import RatingList, Times, check_units, merged, next_times
from fastmc.factors.population import RatedIds
from fastmc.picks.features import Features, with_attributes
from fastmc.picks.holder import Picks
from fastmc.runtime.workers import Workers

_N_SAMPLED_TIMES = 1000

logger = logging.getLogger("fastmc")

AttributeTables = Mapping[Kind, list[Attributes]]


def fit_clicks(
    clicks: Ratings, attributes: AttributeTables, seed: int, allow_unknown: bool, workers: Workers
) -> ClickModel:
    """The clicks of a store stay there."""
    sides = {}
    for kind, ids, rows in zip(KINDS, (clicks.users, clicks.items), (clicks.by_user, clicks.by_item), strict=True):
        encoding = RatedIds.of(ids, rows.counts, attributes[kind], allow_unknown).encoding
        side = ClickIds(kind, ids, np.append(rows.counts, 0), encoding)
        sides[kind] = side.with_ids([table.ids for table in attributes[kind]])
    users = sides["user"]
    items = sides["item"]
    history = clicks.by_user.recoded(count_codes(clicks.values)).grown(len(users), len(items))
    times = Times.of(clicks)
    picks = Picks.of(click_events(history, times), seed, _features({}, users, items, attributes))
    picks.model(workers)
    model = ClickModel(ClickConventions.of(clicks), users, items, history, times, seed, picks)
    for use in model.feature_uses():
        logger.info("%s", use)
    logger.info("fitted %d pairs of implicit data", len(clicks))
    return model


def fold_in_clicks(
    model: ClickModel, clicks: Ratings | None, attributes: AttributeTables, allow_unknown: bool, workers: Workers
) -> ClickModel:
    """A copy of the model that has also seen these clicks and attributes."""
    users = model.users.with_ids(_new_ids(None if clicks is None else clicks.users.ids, attributes["user"]))
    items = model.items.with_ids(_new_ids(None if clicks is None else clicks.items.ids, attributes["item"]))
    for side in users, items:
        if tables := attributes[side.kind]:
            side.encoding.check_columns({name for table in tables for name in table.table}, side.kind)
    features = _features(model.picks.features, users, items, attributes)

    batch = RatingList.empty()
    if clicks is not None:
        check_room_for_batch(clicks)
        batch = RatingList.of(clicks, users.ids, items.ids, count_codes(clicks.values))
        if not allow_unknown:
            check_some_are_known(model.users, model.items, clicks, batch)
    is_timed = model.times is not None
    if model.history is None:
        check_users_are_new(users, batch)
        history: ReadableRows = SparseRows.empty(len(users), len(items))
        is_timed = clicks is not None and clicks.cells.has_times
    else:
        history = model.history.grown(len(users), len(items))
    merge = merged(history, model.times, _with_earlier_clicks(batch, history, model.times), is_timed, workers)

    new_pairs = merge.changes.take(merge.replaced < 0)
    users.counts[:] += histogram(new_pairs.users, len(users.counts))
    items.counts[:] += histogram(new_pairs.items, len(items.counts))
    events = click_events(merge.history, merge.times)
    grown = replace(model, users=users, items=items)
    if model.history is None:
        return replace(grown, picks=model.picks.after_private_fold_in(events, features, workers))
    return replace(grown, history=merge.history, times=merge.times, picks=model.picks.after_fold_in(events, features))


def _new_ids(clicked: Array | None, tables: list[Attributes]) -> list[Array]:
    described = [table.ids for table in tables]
    return described if clicked is None else [clicked, *described]


def _features(features: Features, users: ClickIds, items: ClickIds, attributes: AttributeTables) -> Features:
    for side in users, items:
        features = with_attributes(features, side.kind, side.ids, side.encoding, attributes[side.kind])
    return features


def _with_earlier_clicks(batch: RatingList, history: ReadableRows, times: Times | None) -> RatingList:
    """Each pair with its whole count and its latest time. A click without a time is later than its user's others."""
    places = history.find(batch.users, batch.items)
    is_repeat = places >= 0
    counts = CODE_COUNTS[batch.levels]
    counts[is_repeat] += CODE_COUNTS[history.cells(places[is_repeat])[1]]
    if times is None or not len(places):
        return batch._replace(levels=count_codes(counts))
    check_units(_typical(times.sample(history, _N_SAMPLED_TIMES)), _typical(batch.times))
    latest = batch.times.copy()
    is_untimed = latest == NO_TIME
    if is_untimed.any():
        latest[is_untimed] = next_times(batch.users[is_untimed], history, times)
    latest[is_repeat] = np.maximum(latest[is_repeat], times.numbers(history, places[is_repeat]))
    return batch._replace(levels=count_codes(counts), times=latest)


def _typical(times: Array) -> Array:
    return np.asarray(np.median(times[:: 1 + len(times) // _N_SAMPLED_TIMES], keepdims=True))
