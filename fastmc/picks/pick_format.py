"""`Picks` as a JSON document and named arrays, and back. docs/file-formats.md describes the format.

Kernels check no bounds, so loading does.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.encoding import Encoding
from fastmc.data.ids import MAX_IDS
from fastmc.kernels.picks.edge_terms import N_TERMS
from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.picks.events import Events
from fastmc.picks.features import FeatureRows, Features, feature_width
from fastmc.picks.holder import Picks
from fastmc.picks.pick_model import PickModel
from fastmc.picks.sequences import N_ORDER_CHANNELS
from fastmc.picks.spectrum import RANK, WIDTH, Spectrum
from fastmc.picks.trend import Trend
from fastmc.picks.weights import N_BANDS, Weights
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import Workers

# A built model's values stay far inside these. Outside them, a score could overflow.
_VECTOR_RANGE = -1e4, 1e4
_WEIGHT_RANGE = -1e9, 1e9
_TREND_RANGE = 0, 1e9

SCHEMA: rules.Schema = {
    "features": rules.mapping_to(rules.pair(rules.whole(0, MAX_IDS), rules.whole(0, MAX_IDS))),
    "model?": {
        "n_picks": rules.whole(),
        "order": rules.is_flag,
        "popularity": rules.number(*_WEIGHT_RANGE),
        "count_power": rules.number(-1, 1),
        "lateness_power": rules.number(0, 3),
        "trend": rules.either(rules.is_null, rules.pair(rules.number(1e-30, 1e30), rules.number(0, 2))),
        "effects": rules.distinct(rules.one_of(*KINDS)),
    },
}


def packed(picks: Picks, workers: Workers) -> tuple[dict[str, Any], dict[str, Array]]:
    """A model that nobody has needed yet is left out, and is built from the history after loading."""
    document: dict[str, Any] = {"features": {kind: list(matrix.shape) for kind, matrix in picks.features.items()}}
    arrays: dict[str, Array] = {}
    for kind, matrix in picks.features.items():
        arrays |= _packed_rows(f"pick_{kind}_features", matrix.indptr, matrix.indices, [matrix.data])
    if picks.can_wait:
        return document, arrays

    model = picks.model(workers)
    document["model"] = {
        "n_picks": picks.n_built_picks,
        "order": model.has_order,
        "popularity": model.weights.popularity,
        "count_power": model.weights.count_power,
        "lateness_power": model.weights.lateness_power,
        "trend": model.trend and list(model.trend),
        "effects": list(model.feature_effects),
    }
    arrays |= {
        "pick_counts": model.counts,
        "pick_vectors": model.spectrum.vectors,
        "pick_eigenvalues": model.spectrum.eigenvalues,
        "pick_edge_weights": model.weights.edges,
        "pick_band_weights": model.weights.bands,
        **{f"pick_{kind}_effects": effects for kind, effects in model.feature_effects.items()},
    }
    for name, graphs in ("pick_graph", model.graphs[:1]), ("pick_order", model.graphs[1:]):
        if graphs:
            arrays |= _packed_rows(name, graphs[0].indptr, graphs[0].columns, [graph.values for graph in graphs])
    if model.time_factors is not None:
        arrays["pick_time_factors"] = model.time_factors
    return document, arrays


def unpacked(
    document: Mapping[str, Any],
    arrays: Mapping[str, Array],
    events: Events | None,
    shape: tuple[int, int],
    encodings: tuple[Encoding, Encoding],
    seed: int,
) -> Picks:
    """From a document that has passed `SCHEMA`. Raises ValueError where the parts do not fit together."""
    require(document["features"].keys() <= set(KINDS), "the features are of an unknown side")
    features: dict[Kind, FeatureRows] = {}
    for kind, n_ids, encoding in zip(KINDS, shape, encodings, strict=True):
        if kind in document["features"]:
            n_rows, width = document["features"][kind]
            require(n_rows <= n_ids, f"there are features for too many {kind}s")
            require(width == feature_width(encoding), f"the {kind} features do not fit their labels and numbers")
            (rows,) = _unpacked_rows(arrays, f"pick_{kind}_features", n_rows, width, 1)
            features[kind] = scipy.sparse.csr_array((rows.values, rows.columns, rows.indptr), shape=(n_rows, width))
    if "model" in document:
        model = _unpacked_model(document["model"], arrays, shape[1], features)
        return Picks.of_model(model, events, seed, features, document["model"]["n_picks"])
    require(events is not None, "there is neither a pick model nor a history")
    assert events is not None
    return Picks.of(events, seed, features)


def _unpacked_model(
    document: Mapping[str, Any], arrays: Mapping[str, Array], n_items: int, features: Features
) -> PickModel:
    graphs = _unpacked_rows(arrays, "pick_graph", n_items, n_items, 1)
    if document["order"]:
        graphs += _unpacked_rows(arrays, "pick_order", n_items, n_items, N_ORDER_CHANNELS)
    spectrum = Spectrum(
        checked_array(arrays, "pick_vectors", np.float32, n_items, WIDTH, within=_VECTOR_RANGE),
        checked_array(arrays, "pick_eigenvalues", np.float32, WIDTH, within=(0, _VECTOR_RANGE[1])),
    )
    is_clear = (spectrum.eigenvalues == 0) | (spectrum.eigenvalues > 1e-20)
    require(is_clear.all() and not spectrum.eigenvalues[RANK:].any(), "pick_eigenvalues has a value out of range")
    weights = Weights(
        checked_array(arrays, "pick_edge_weights", np.float64, len(graphs), N_TERMS, within=_WEIGHT_RANGE),
        checked_array(arrays, "pick_band_weights", np.float64, len(graphs), N_BANDS, within=_WEIGHT_RANGE),
        document["popularity"],
        document["count_power"],
        document["lateness_power"],
    )
    effects = {
        kind: checked_array(
            arrays, f"pick_{kind}_effects", np.float32, features[kind].shape[1] + 1, WIDTH, within=_VECTOR_RANGE
        )
        for kind in document["effects"]
    }
    time_factors = None
    if document["order"] or document["trend"]:
        time_factors = checked_array(arrays, "pick_time_factors", np.float32, n_items, within=_TREND_RANGE)
    return PickModel(
        spectrum=spectrum,
        graphs=graphs,
        weights=weights,
        counts=checked_array(arrays, "pick_counts", np.int64, n_items, within=(0, MAX_IDS)),
        trend=document["trend"] and Trend(*document["trend"]),
        time_factors=time_factors,
        feature_effects=effects,
    )


def _packed_rows(name: str, indptr: Array, columns: Array, channels: list[Array]) -> dict[str, Array]:
    return {
        f"{name}_indptr": indptr.astype(np.int64, copy=False),
        f"{name}_columns": columns.astype(np.uint32, copy=False),
        **{f"{name}_values_{channel}": values for channel, values in enumerate(channels)},
    }


def _unpacked_rows(arrays: Mapping[str, Array], name: str, n_rows: int, n_columns: int, n_channels: int) -> list[Graph]:
    indptr = checked_array(arrays, f"{name}_indptr", np.int64, n_rows + 1)
    require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), f"{name}_indptr is out of order")
    columns = checked_array(arrays, f"{name}_columns", np.uint32, indptr[-1], within=(0, n_columns - 1))
    channels = [
        checked_array(arrays, f"{name}_values_{channel}", np.float32, len(columns), within=_WEIGHT_RANGE)
        for channel in range(n_channels)
    ]
    return [Graph(indptr, columns, values) for values in channels]
