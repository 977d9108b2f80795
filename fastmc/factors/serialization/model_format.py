"""A model as a JSON document and named arrays, and back. docs/file-formats.md describes the format.

The names here are the format: they stay when the code's own change. Kernels check no bounds, so loading does.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import KINDS, Array
from fastmc.data.conventions import Conventions
from fastmc.data.ids import MAX_IDS
from fastmc.data.scale import Scale
from fastmc.data.validation import are_labels, label_array
from fastmc.factors.fitted_basis import FittedBasis
from fastmc.factors.history import times_for_lists
from fastmc.factors.model import FoldState, Model
from fastmc.factors.pattern import PATTERN_RANK, CorePattern, Pattern
from fastmc.factors.population import Population
from fastmc.factors.serialization.history_format import HISTORY_SCHEMA, packed_history, unpacked_history
from fastmc.factors.serialization.pattern_format import packed_pattern, unpacked_pattern
from fastmc.factors.serialization.population_format import (
    POPULATION_SCHEMA,
    check_counts,
    packed_population,
    unpacked_population,
)
from fastmc.factors.serialization.side_format import check_sides, unpacked_likelihood
from fastmc.factors.serialization.table_format import TABLE_SCHEMA, packed_table_habits, unpacked_table_habits
from fastmc.factors.solvers.registry import SOLVERS
from fastmc.kernels.factors.likelihood_terms import MAX_LEVELS
from fastmc.picks import pick_format
from fastmc.picks.events import Events
from fastmc.picks.holder import Picks
from fastmc.picks.pick_model import PickModel
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import Workers

FORMAT = 3

_SCALE_FIELDS = "low", "high", "step", "like_at", "strictly_above"

SCHEMA: rules.Schema = {
    "solver": rules.is_text,
    "seed": rules.whole(0, 2**64 - 1),
    "losses": rules.list_of(rules.number(0)),
    "converged": rules.is_flag,
    "changed_share?": rules.number(0, 1),
    "scale": {
        "low": rules.number(),
        "high": rules.number(),
        "step": rules.number(0),
        "like_at": rules.number(),
        "strictly_above": rules.is_flag,
    },
    "grades": rules.pair(rules.ascending(rules.number()), rules.ascending(rules.number())),
    "level_means?": rules.list_of(rules.number()),
    "labels": rules.either(rules.is_null, are_labels),
    "levels?": rules.either(rules.is_null, rules.list_of(rules.is_scalar)),
    **TABLE_SCHEMA,
    **HISTORY_SCHEMA,
    "neighbours?": rules.is_flag,
    "folded?": rules.is_flag,
    "picks?": pick_format.SCHEMA,
    "user": POPULATION_SCHEMA,
    "item": POPULATION_SCHEMA,
}


def packed(model: Model, workers: Workers) -> tuple[dict[str, Any], dict[str, Array]]:
    history_document, history_arrays = packed_history(model.history, model.times)
    document: dict[str, Any] = {
        "solver": model.solver,
        "seed": model.seed,
        "losses": model.losses,
        "converged": model.converged,
        "changed_share": model.changed_since_thorough_fit,
        **_packed_conventions(model.conventions),
        **history_document,
    }
    arrays = {"level_table": model.likelihood.table, **history_arrays}
    arrays |= packed_pattern(model.known_pattern or model.pattern(workers), model.history is not None)
    if model.is_corrected:
        document["neighbours"] = True
    if model.fold_state is not None:
        document["folded"] = True
        arrays |= _packed_fold_state(model.fold_state)
    for kind in KINDS:
        document[kind], population_arrays = packed_population(model.population(kind))
        arrays |= population_arrays
    document["picks"], pick_arrays = pick_format.packed(model.picks, workers)
    return document, arrays | pick_arrays


def unpacked(document: Mapping[str, Any], arrays: Mapping[str, Array], is_spoiled: bool) -> Model:
    """From a document that has passed `SCHEMA`. Raises ValueError where the parts do not fit together."""
    users, items = (unpacked_population(kind, document[kind], arrays) for kind in KINDS)
    solver = SOLVERS.get(document["solver"])  # None for a solver from outside the package
    check_sides(users.side, items.side, users.side.has_biases if solver is None else solver.has_biases)
    check_counts(users, len(items))
    check_counts(items, len(users))
    require(document["losses"], "there are no losses")
    conventions = _unpacked_conventions(document)
    scale = conventions.scale

    history, times = unpacked_history(document, arrays, users, items, scale.n_levels)
    pattern = unpacked_pattern(arrays, len(users), len(items), history is not None)
    events = None if history is None else Events(history, times_for_lists(times), are_ratings=True)
    return Model(
        solver=document["solver"],
        conventions=conventions,
        users=users,
        items=items,
        likelihood=unpacked_likelihood(arrays, scale.first_like, scale.n_levels),
        history=history,
        seed=document["seed"],
        losses=document["losses"],
        converged=document["converged"],
        known_pattern=pattern,
        times=times,
        picks=_unpacked_picks(document, arrays, events, users, items),
        fold_state=_unpacked_fold_state(arrays, pattern) if document.get("folded") else None,
        is_spoiled=is_spoiled,
        changed_since_thorough_fit=document.get("changed_share", 0.0),
        uses_neighbours=document.get("neighbours", False),
    )


def _unpacked_picks(
    document: Mapping[str, Any],
    arrays: Mapping[str, Array],
    events: Events | None,
    users: Population,
    items: Population,
) -> Picks:
    """A file from before format 3 has no picks. Without a history, its pattern is all there is to make them from."""
    seed = document["seed"]
    if "picks" in document:
        encodings = users.encoding, items.encoding
        return pick_format.unpacked(document["picks"], arrays, events, (len(users), len(items)), encodings, seed)
    if events is not None:
        return Picks.of(events, seed)
    model = PickModel.of_singular_vectors(arrays["item_pattern"], arrays["pattern_strengths"], items.counts[:-1].copy())
    return Picks.of_model(model, None, seed, {}, int(items.counts.sum()))


def _packed_conventions(conventions: Conventions) -> dict[str, Any]:
    scale = conventions.scale
    return {
        "scale": {name: getattr(scale, name) for name in _SCALE_FIELDS},
        "grades": [scale.dislike_grades, scale.like_grades],
        "level_means": scale.level_means,
        "labels": None if conventions.labels is None else conventions.labels.tolist(),
        "levels": conventions.levels,
        **packed_table_habits(conventions),
    }


def _unpacked_conventions(document: Mapping[str, Any]) -> Conventions:
    return Conventions(
        scale=_unpacked_scale(document),
        labels=document["labels"] and label_array(document["labels"]),
        levels=document.get("levels"),
        **unpacked_table_habits(document),
    )


def _unpacked_scale(document: Mapping[str, Any]) -> Scale:
    dislike_grades, like_grades = map(tuple, document["grades"])
    level_means = tuple(document.get("level_means", ()))
    stored_scale = {name: document["scale"][name] for name in _SCALE_FIELDS}
    scale = Scale(**stored_scale, dislike_grades=dislike_grades, like_grades=like_grades, level_means=level_means)
    require(len(level_means) in (0, scale.n_levels), "the levels' means do not fit the grades")
    require(scale.low < scale.high and scale.low <= scale.like_at <= scale.high, "the scale is out of order")
    require(not scale.step or math.isfinite((scale.high - scale.low) / scale.step), "the scale has too many steps")
    require(scale.n_levels <= MAX_LEVELS, "there are too many grades")
    return scale


def _packed_fold_state(state: FoldState) -> dict[str, Array]:
    return {
        "fold_item_pattern": state.basis.items,
        "fold_item_counts": state.basis.item_counts,
        "fold_user_counts": state.basis.user_counts,
        "fold_pending": state.pending,
        "fold_surprise": state.surprise,
    }


def _unpacked_fold_state(arrays: Mapping[str, Array], pattern: Pattern | CorePattern) -> FoldState:
    require(isinstance(pattern, Pattern), "a model with fold-ins has a core")
    assert isinstance(pattern, Pattern)
    n_users = len(pattern.users)
    n_items = len(pattern.items)
    item_counts = checked_array(arrays, "fold_item_counts", np.int64, None, within=(0, n_users))
    user_counts = checked_array(arrays, "fold_user_counts", np.int64, None, within=(0, n_items))
    fits = len(item_counts) <= n_items and len(user_counts) <= n_users and item_counts.sum() == user_counts.sum() > 0
    require(fits, "the counts of the fit do not match")
    items = checked_array(arrays, "fold_item_pattern", np.float32, len(item_counts), PATTERN_RANK)
    return FoldState(
        FittedBasis(items, item_counts, user_counts, pattern.strengths),
        checked_array(arrays, "fold_pending", np.int64, n_items, within=(0, MAX_IDS)),
        checked_array(arrays, "fold_surprise", np.float64, n_items),
    )
