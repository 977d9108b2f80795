"""A model as a JSON document and named arrays, and back. docs/file-formats.md describes the format.

The names here are the format: they stay when the code's own change. Kernels check no bounds, so loading does.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.array_ops import histogram
from fastmc.data.attributes import NUMBERS, Encoding
from fastmc.data.columns import PAIR
from fastmc.data.conventions import Conventions
from fastmc.data.ids import MAX_IDS
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.data.scale import Scale
from fastmc.data.validation import are_labels, checked_id_map, label_array, rows_ascend
from fastmc.factors.history import SECONDS_IN, Times
from fastmc.factors.likelihood import NO_CUT, Likelihood
from fastmc.factors.model import FoldState, Model
from fastmc.factors.pattern import PATTERN_RANK, WHO_RATED_WHAT, FittedBasis, Pattern
from fastmc.factors.population import ACTIVITY, Population
from fastmc.factors.side import MAX_RANK, Effect, Side
from fastmc.io.store.index import Address
from fastmc.io.store.stored_rows import StoredRows
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.factors.likelihood_terms import LIKED, MAX_LEVELS, SLOPE
from fastmc.kernels.factors.prior_passes import FACTOR, FREE
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import spans

FORMAT = 3

_SCALE_FIELDS = "low", "high", "step", "like_at", "strictly_above"

_POPULATION: rules.Schema = {
    "ids": rules.either(rules.is_null, rules.is_list),
    "count_edges": rules.ascending(rules.whole()),
    "labels": rules.mapping_to(rules.distinct(rules.is_text)),
    "numbers": rules.mapping_to(rules.pair(rules.number(-1e151, 1e151), rules.number(1e-200))),  # centre, spread
    "effects": rules.distinct(rules.is_text),
    "cold_effects": rules.distinct(rules.is_text),
}
SCHEMA: rules.Schema = {
    "solver": rules.one_of("variational", "map"),
    "seed": rules.whole(0, 2**64 - 1),
    "losses": rules.list_of(rules.number(0)),
    "converged": rules.is_flag,
    "scale": {
        "low": rules.number(),
        "high": rules.number(),
        "step": rules.number(0),
        "like_at": rules.number(),
        "strictly_above": rules.is_flag,
    },
    "grades": rules.pair(rules.ascending(rules.number()), rules.ascending(rules.number())),
    "labels": rules.either(rules.is_null, are_labels),
    "missing?": rules.list_of(rules.is_scalar),
    "id_columns": rules.pair(rules.is_text, rules.is_text),
    "history": rules.is_flag,
    "store?": {"folder": rules.is_text, "fingerprint": rules.is_text},
    "times?": {"unit": rules.either(rules.is_null, rules.one_of(*SECONDS_IN))},
    "folded?": rules.is_flag,
    "user": _POPULATION,
    "item": _POPULATION,
}


def packed(model: Model, pattern: Pattern) -> tuple[dict[str, Any], dict[str, Array]]:
    scale, arrays = model.scale, {"level_table": model.likelihood.table, "pattern_strengths": pattern.strengths}
    arrays["item_pattern"] = pattern.items
    document: dict[str, Any] = {
        "solver": model.solver,
        "seed": model.seed,
        "losses": model.losses,
        "converged": model.converged,
        "scale": {name: getattr(scale, name) for name in _SCALE_FIELDS},
        "grades": [scale.dislike_grades, scale.like_grades],
        "labels": None if model.conventions.labels is None else model.conventions.labels.tolist(),
        "missing": model.conventions.missing,
        "id_columns": [model.conventions.column_names.get(kind, kind) for kind in PAIR],
        "history": model.history is not None,
    }
    if (rows := model.history) is not None:
        arrays["history_indptr"] = rows.indptr
        if isinstance(rows, StoredRows) and rows.recoding is not None:
            document["store"], arrays["history_recoding"] = rows.address._asdict(), rows.recoding
        else:
            arrays |= {"history_items": rows.columns, "history_levels": rows.codes}
        arrays["history_pattern"] = pattern.users
        if model.times is not None:
            document["times"] = {"unit": model.times.unit}
            if model.times.values is not None:
                arrays["history_times"] = model.times.values
    if model.fold_state is not None:
        document["folded"] = True
        arrays |= _packed_fold_state(model.fold_state)
    for population in model.users, model.items:
        document[population.side.kind], its_arrays = _packed_population(population)
        arrays |= its_arrays
    return document, arrays


def unpacked(document: Mapping[str, Any], arrays: Mapping[str, Array], is_spoiled: bool) -> Model:
    """From a document that has passed `SCHEMA`. Raises ValueError where the parts do not fit together."""
    users, items = (_unpacked_population(kind, document[kind], arrays) for kind in ("user", "item"))
    check_sides(users.side, items.side, document["solver"])
    _check_counts(users, len(items))
    _check_counts(items, len(users))
    require(document["losses"], "there are no losses")
    scale = _unpacked_scale(document)
    history, user_pattern = None, np.zeros((len(users), PATTERN_RANK), np.float32)
    if document["history"]:
        history = _unpacked_history(document.get("store"), arrays, users, items, scale.n_levels)
        user_pattern = checked_array(arrays, "history_pattern", np.float32, len(users), PATTERN_RANK)
    pattern = Pattern(
        user_pattern,
        checked_array(arrays, "item_pattern", np.float32, len(items), PATTERN_RANK),
        checked_array(arrays, "pattern_strengths", np.float32, PATTERN_RANK),
    )
    return Model(
        solver=document["solver"],
        conventions=Conventions(
            scale=scale,
            labels=document["labels"] and label_array(document["labels"]),
            missing=list(document.get("missing", ())),
            column_names=dict(zip(PAIR, document["id_columns"], strict=True)),
        ),
        users=users,
        items=items,
        likelihood=unpacked_likelihood(arrays, scale.first_like, scale.n_levels),
        history=history,
        seed=document["seed"],
        losses=document["losses"],
        converged=document["converged"],
        known_pattern=pattern,
        times=_unpacked_times(document["times"], arrays, history) if "times" in document else None,
        fold_state=_unpacked_fold_state(arrays, pattern) if document.get("folded") else None,
        is_spoiled=is_spoiled,
    )


def packed_side(side: Side) -> dict[str, Array]:
    names = "factors", "prior_means", "tightness", "shifts", "prior_table"
    return {f"{side.kind}_{name}": getattr(side, name) for name in names} | _packed_effects(side.kind, side.effects)


def unpacked_side(kind: Kind, n_rows: int, effect_sizes: Mapping[str, int], arrays: Mapping[str, Array]) -> Side:
    """`effect_sizes` has each effect's number of covariates, in the order of their arrays."""
    width = checked_array(arrays, f"{kind}_prior_table", np.float32, 3, None).shape[1]
    return Side(
        kind,
        _floats(arrays, f"{kind}_factors", n_rows, 2, width),
        _floats(arrays, f"{kind}_prior_means", n_rows, width),
        _floats(arrays, f"{kind}_tightness", n_rows),
        _floats(arrays, f"{kind}_shifts", n_rows, 2),
        _floats(arrays, f"{kind}_prior_table", 3, width),
        _unpacked_effects(kind, effect_sizes, width, arrays),
    )


def check_sides(users: Side, items: Side, solver: str) -> None:
    """Both must have the columns that this solver gives to one rank."""
    rank = np.count_nonzero(users.prior_table[FACTOR])
    require(1 <= rank <= MAX_RANK, f"the rank is {rank}")
    for side in users, items:
        expected = Side.blank(side.kind, 1, int(rank), biases=solver != "map").prior_table
        fits = np.array_equal(side.prior_table[[FREE, FACTOR]], expected[[FREE, FACTOR]])
        require(fits, f"{side.kind}_prior_table does not fit the rank and the solver")


def unpacked_likelihood(arrays: Mapping[str, Array], first_like: int, n_levels: int) -> Likelihood:
    """All that a fit does not learn must be as these levels make it."""
    table, expected = (
        _floats(arrays, "level_table", 4, MAX_LEVELS),
        Likelihood.from_counts(np.ones(n_levels), first_like).table,
    )
    is_fixed = np.abs(expected) == NO_CUT
    is_fixed[LIKED] = True
    is_fixed[SLOPE] = expected[SLOPE] == 0
    fits = np.array_equal(table[is_fixed], expected[is_fixed]) and NO_CUT not in np.abs(table[~is_fixed])
    require(fits, "level_table does not fit the grades")
    return Likelihood(table, first_like, n_levels)


def _unpacked_scale(document: Mapping[str, Any]) -> Scale:
    dislike_grades, like_grades = map(tuple, document["grades"])
    stored_scale = {name: document["scale"][name] for name in _SCALE_FIELDS}
    scale = Scale(**stored_scale, dislike_grades=dislike_grades, like_grades=like_grades)
    require(scale.low < scale.high and scale.low <= scale.like_at <= scale.high, "the scale is out of order")
    require(not scale.step or math.isfinite((scale.high - scale.low) / scale.step), "the scale has too many steps")
    require(scale.n_levels <= MAX_LEVELS, "there are too many grades")
    return scale


def _check_counts(population: Population, n_partners: int) -> None:
    counts = population.counts
    highest = max(counts.max(), population.count_edges.max(initial=0))
    is_sound = counts.any() and counts[-1] == 0 and highest <= n_partners
    require(is_sound, f"the {population.side.kind}s' counts are out of range")


def _unpacked_history(
    store: Mapping[str, str] | None, arrays: Mapping[str, Array], users: Population, items: Population, n_levels: int
) -> ReadableRows:
    indptr = checked_array(arrays, "history_indptr", np.int64, len(users) + 1)
    fits = indptr[0] == 0 and np.array_equal(np.diff(indptr), users.counts[:-1]) and indptr[-1] == items.counts.sum()
    require(fits, "the history does not fit the counts")
    if store is not None:
        recoding = checked_array(arrays, "history_recoding", np.uint8, None, within=(0, n_levels - 1))
        return StoredRows(Address(store["folder"], store["fingerprint"]), "by_user", indptr, len(items), recoding)
    columns = checked_array(arrays, "history_items", np.uint32, indptr[-1], within=(0, len(items) - 1))
    levels = checked_array(arrays, "history_levels", np.uint8, indptr[-1], within=(0, n_levels - 1))
    require(all(rows_ascend(indptr, columns, cells) for cells in spans(len(columns))), "history_items is out of order")
    require(np.array_equal(histogram(columns, len(items)), items.counts[:-1]), "the history does not fit the counts")
    return SparseRows(indptr, columns, levels, len(items))


def _unpacked_times(document: Mapping[str, Any], arrays: Mapping[str, Array], history: ReadableRows | None) -> Times:
    unit = document["unit"]
    require(history is not None, "there are times without a history")
    assert history is not None
    if isinstance(history, StoredRows):
        return Times(None, unit)
    values = arrays["history_times"]
    has_right_type = values.dtype in ((np.int64,) if unit else (np.int64, np.uint64, np.float64))
    require(has_right_type and values.shape == (history.n_cells,), "history_times has the wrong shape or type")
    require(not np.isnan(values.max()), "history_times holds NaN")
    return Times(values, unit)


def _packed_fold_state(state: FoldState) -> dict[str, Array]:
    return {
        "fold_item_pattern": state.basis.items,
        "fold_item_counts": state.basis.item_counts,
        "fold_user_counts": state.basis.user_counts,
        "fold_pending": state.pending,
        "fold_surprise": state.surprise,
    }


def _unpacked_fold_state(arrays: Mapping[str, Array], pattern: Pattern) -> FoldState:
    n_users, n_items = len(pattern.users), len(pattern.items)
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


def _packed_population(population: Population) -> tuple[dict[str, Any], dict[str, Array]]:
    side, ids, kind = population.side, population.ids.ids, population.side.kind
    document = {
        "ids": ids.tolist() if ids.dtype == object else None,
        "count_edges": population.count_edges.tolist(),
        "labels": population.encoding.labels,
        "numbers": population.encoding.numbers,
        "effects": list(side.effects),
        "cold_effects": list(population.cold_effects),
    }
    arrays = {f"{kind}_counts": population.counts} | packed_side(side)
    if ids.dtype != object:
        arrays[f"{kind}_ids"] = ids
    if population.attribute_parts is not None:
        arrays[f"{kind}_attribute_parts"] = population.attribute_parts
    return document, arrays | _packed_effects(f"{kind}_cold", population.cold_effects)


def _unpacked_population(kind: Kind, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Population:
    ids = checked_id_map(arrays[f"{kind}_ids"] if document["ids"] is None else document["ids"], kind)
    n_rows, edges = len(ids) + 1, np.array(document["count_edges"], np.int64)
    numbers = {name: (centre, spread) for name, (centre, spread) in document["numbers"].items()}
    encoding = Encoding(document["labels"], numbers)
    sizes = {ACTIVITY: len(edges) + 1, WHO_RATED_WHAT: PATTERN_RANK, NUMBERS: encoding.width}
    sizes |= {name: len(labels) for name, labels in encoding.labels.items()}
    side = unpacked_side(kind, n_rows, {name: sizes[name] for name in document["effects"]}, arrays)
    cold = _unpacked_effects(
        f"{kind}_cold", {name: sizes[name] for name in document["cold_effects"]}, side.width, arrays
    )
    counts = checked_array(arrays, f"{kind}_counts", np.int64, n_rows, within=(0, MAX_IDS))
    parts = _floats(arrays, f"{kind}_attribute_parts", n_rows, side.width) if encoding.names else None
    return Population(ids, counts, side, edges, encoding, parts, cold)


def _packed_effects(prefix: str, effects: Mapping[str, Effect]) -> dict[str, Array]:
    return {f"{prefix}_effects_{k}": np.vstack([its.coefficients, its.ridge]) for k, its in enumerate(effects.values())}


def _unpacked_effects(
    prefix: str, sizes: Mapping[str, int], width: int, arrays: Mapping[str, Array]
) -> dict[str, Effect]:
    stored = {
        name: checked_array(arrays, f"{prefix}_effects_{number}", np.float64, size + 1, width)
        for number, (name, size) in enumerate(sizes.items())
    }
    return {name: Effect(rows[:-1], rows[-1]) for name, rows in stored.items()}


def _floats(arrays: Mapping[str, Array], name: str, *shape: int) -> Array:
    return aligned_copy(checked_array(arrays, name, np.float32, *shape))
