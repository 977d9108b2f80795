"""A model as a JSON document and named arrays, and back. docs/file-formats.md describes the format.

The names here are the format: they stay when the code's own change. Kernels check no bounds, so loading does.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc.completion.history import SECONDS_IN, Times
from fastmc.completion.model import FoldState, Model
from fastmc.completion.pattern import PATTERN_RANK, WHO_RATED_WHAT, FittedBasis, Pattern
from fastmc.completion.population import ACTIVITY, Population
from fastmc.completion.side import Effect, Kind, Side
from fastmc.data.attributes import NUMBERS, Encoding
from fastmc.data.columns import PAIR
from fastmc.data.ids import IdMap
from fastmc.data.rows import SparseRows
from fastmc.data.scale import Scale
from fastmc.data.store.index import Address
from fastmc.data.store.rows import StoredRows
from fastmc.kernels.compiler import Array, aligned_copy
from fastmc.kernels.likelihood import MAX_LEVELS
from fastmc.kernels.vector import LANES
from fastmc.runtime.archive import checked_array, require

FORMAT = 3

_SCALE_FIELDS = "low", "high", "step", "like_at", "strictly_above"


def packed(model: Model, pattern: Pattern) -> tuple[dict[str, Any], dict[str, Array]]:
    scale, arrays = model.scale, {"level_table": model.level_table, "pattern_strengths": pattern.strengths}
    arrays["item_pattern"] = pattern.items
    document: dict[str, Any] = {
        "solver": model.solver,
        "seed": model.seed,
        "losses": model.losses,
        "converged": model.converged,
        "scale": {name: getattr(scale, name) for name in _SCALE_FIELDS},
        "grades": [scale.dislike_grades, scale.like_grades],
        "labels": None if model.labels is None else model.labels.tolist(),
        "missing": model.missing,
        "id_columns": model.names if all(isinstance(name, str) for name in model.names) else PAIR,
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
    """Raises KeyError, TypeError or ValueError where the parts do not fit together."""
    users, items = (_unpacked_population(kind, document[kind], arrays) for kind in ("user", "item"))
    dislike_grades, like_grades = map(tuple, document["grades"])
    stored_scale = {name: document["scale"][name] for name in _SCALE_FIELDS}
    scale = Scale(**stored_scale, dislike_grades=dislike_grades, like_grades=like_grades)
    require(users.side.width == items.side.width and scale.n_levels <= MAX_LEVELS, "the sides do not match")
    history, user_pattern = None, np.zeros((len(users), PATTERN_RANK), np.float32)
    if document["history"]:
        history = _unpacked_history(document.get("store"), arrays, len(users), len(items), scale.n_levels)
        user_pattern = checked_array(arrays, "history_pattern", np.float32, len(users), PATTERN_RANK)
    pattern = Pattern(
        user_pattern,
        checked_array(arrays, "item_pattern", np.float32, len(items), PATTERN_RANK),
        checked_array(arrays, "pattern_strengths", np.float32, PATTERN_RANK),
    )
    labels = document["labels"]
    if labels is not None:
        labels = np.array(labels, object if isinstance(labels[0], str) else None).reshape(2)
    table = aligned_copy(checked_array(arrays, "level_table", np.float32, 4, MAX_LEVELS))
    user_name, item_name = document["id_columns"]
    return Model(
        solver=document["solver"],
        scale=scale,
        labels=labels,
        missing=list(document.get("missing", ())),
        names=(user_name, item_name),
        users=users,
        items=items,
        level_table=table,
        history=history,
        seed=document["seed"],
        losses=document["losses"],
        converged=document["converged"],
        known_pattern=pattern,
        times=_unpacked_times(document["times"], arrays, history) if "times" in document else None,
        fold_state=_unpacked_fold_state(arrays, len(items), pattern) if document.get("folded") else None,
        is_spoiled=is_spoiled,
    )


def packed_side(side: Side) -> dict[str, Array]:
    names = "factors", "prior_means", "tightness", "shifts", "prior_table"
    return {f"{side.kind}_{name}": getattr(side, name) for name in names} | _packed_effects(side.kind, side.effects)


def unpacked_side(kind: Kind, n_rows: int, effect_sizes: Mapping[str, int], arrays: Mapping[str, Array]) -> Side:
    """`effect_sizes` has each effect's number of covariates, in the order of their arrays."""
    width = arrays[f"{kind}_prior_table"].shape[-1]
    require(width > 0 and width % LANES == 0, f"the {kind}s' factors are amiss")
    return Side(
        kind,
        _floats(arrays, f"{kind}_factors", n_rows, 2, width),
        _floats(arrays, f"{kind}_prior_means", n_rows, width),
        _floats(arrays, f"{kind}_tightness", n_rows),
        _floats(arrays, f"{kind}_shifts", n_rows, 2),
        _floats(arrays, f"{kind}_prior_table", 3, width),
        _unpacked_effects(kind, effect_sizes, width, arrays),
    )


def _unpacked_history(
    store: Mapping[str, str] | None, arrays: Mapping[str, Array], n_users: int, n_items: int, n_levels: int
) -> SparseRows:
    indptr = checked_array(arrays, "history_indptr", np.int64, n_users + 1)
    require(indptr[0] == 0 and np.diff(indptr).min() >= 0, "the history is out of range")
    if store is not None:
        recoding = checked_array(arrays, "history_recoding", np.uint8, len(arrays["history_recoding"]))
        require(recoding.max() < n_levels, "the history is out of range")
        return StoredRows(
            Address(str(store["folder"]), str(store["fingerprint"])), "by_user", indptr, n_items, recoding
        )
    columns = checked_array(arrays, "history_items", np.uint32, indptr[-1])
    levels = checked_array(arrays, "history_levels", np.uint8, indptr[-1])
    require(columns.max() < n_items and levels.max() < n_levels, "the history is out of range")
    return SparseRows(indptr, columns, levels, n_items)


def _unpacked_times(document: Mapping[str, Any], arrays: Mapping[str, Array], history: SparseRows | None) -> Times:
    unit = document["unit"]
    require(history is not None and (unit is None or unit in SECONDS_IN), "the times are amiss")
    assert history is not None
    if isinstance(history, StoredRows):
        return Times(None, unit)
    values = arrays["history_times"]
    has_right_type = values.dtype in ((np.int64,) if unit else (np.int64, np.uint64, np.float64))
    require(has_right_type and values.shape == (history.n_cells,) and not np.isnan(values.max()), "the times are amiss")
    return Times(values, unit)


def _packed_fold_state(state: FoldState) -> dict[str, Array]:
    return {
        "fold_item_pattern": state.basis.items,
        "fold_item_counts": state.basis.item_counts,
        "fold_user_counts": state.basis.user_counts,
        "fold_pending": state.pending,
        "fold_surprise": state.surprise,
    }


def _unpacked_fold_state(arrays: Mapping[str, Array], n_items: int, pattern: Pattern) -> FoldState:
    item_counts, user_counts = (
        checked_array(arrays, name, np.int64, len(arrays[name])) for name in ("fold_item_counts", "fold_user_counts")
    )
    require(min(item_counts.min(), user_counts.min()) >= 0, "a count is negative")
    require(item_counts.sum() == user_counts.sum() > 0, "the counts of the fit do not match")
    items = checked_array(arrays, "fold_item_pattern", np.float32, len(item_counts), PATTERN_RANK)
    return FoldState(
        FittedBasis(items, item_counts, user_counts, pattern.strengths),
        checked_array(arrays, "fold_pending", np.int64, n_items),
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
    ids = arrays[f"{kind}_ids"] if document["ids"] is None else np.fromiter(document["ids"], object)
    require(ids.ndim == 1 and ids.dtype.kind in "iuO", f"the {kind}s are amiss")
    n_rows, edges = len(ids) + 1, np.array(document["count_edges"], np.int64)
    numbers = {name: (centre, spread) for name, (centre, spread) in document["numbers"].items()}
    encoding = Encoding(document["labels"], numbers)
    sizes = {ACTIVITY: len(edges) + 1, WHO_RATED_WHAT: PATTERN_RANK, NUMBERS: encoding.width}
    sizes |= {name: len(labels) for name, labels in encoding.labels.items()}
    side = unpacked_side(kind, n_rows, {name: sizes[name] for name in document["effects"]}, arrays)
    cold = _unpacked_effects(
        f"{kind}_cold", {name: sizes[name] for name in document["cold_effects"]}, side.width, arrays
    )
    counts = checked_array(arrays, f"{kind}_counts", np.int64, n_rows)
    parts = _floats(arrays, f"{kind}_attribute_parts", n_rows, side.width) if encoding.names else None
    return Population(IdMap(ids), counts, side, edges, encoding, parts, cold)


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
