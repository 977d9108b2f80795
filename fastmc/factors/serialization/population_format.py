"""A model's users, or its items, as a JSON document and named arrays."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.encoding import FEATURE_KINDS, LABEL_KINDS, MAX_NUMBERS, NUMBERS, REASONS_TO_DROP, Encoding, Reading
from fastmc.data.ids import MAX_IDS, IdMap
from fastmc.data.validation import checked_id_map
from fastmc.factors.id_matching import KnownIds
from fastmc.factors.pattern import DAMPED_PATTERN, PATTERN, PATTERN_RANK
from fastmc.factors.population import Population
from fastmc.factors.priors.covariates import ACTIVITY
from fastmc.factors.serialization.side_format import (
    aligned_floats,
    packed_effects,
    packed_side,
    unpacked_effects,
    unpacked_side,
)
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, require

IDS_SCHEMA: rules.Schema = {
    "ids": rules.either(rules.is_null, rules.is_list),
    "labels": rules.mapping_to(rules.distinct(rules.is_text)),
    "numbers": rules.mapping_to(rules.pair(rules.number(-1e151, 1e151), rules.number(1e-200))),  # centre, spread
    "readings?": rules.mapping_to(lambda reading: isinstance(reading, dict)),
}
POPULATION_SCHEMA: rules.Schema = {
    **IDS_SCHEMA,
    "count_edges": rules.ascending(rules.whole()),
    "effects": rules.distinct(rules.is_text),
    "cold_effects": rules.distinct(rules.is_text),
}
_READING_SCHEMA: rules.Schema = {
    "kind": rules.one_of(*FEATURE_KINDS),
    "size": rules.whole(),
    "dropped": rules.either(rules.is_null, rules.one_of(*REASONS_TO_DROP)),
    "decimal_comma": rules.is_flag,
    "day_first": rules.either(rules.is_null, rules.is_flag),
}


def packed_ids(known: KnownIds) -> tuple[dict[str, Any], dict[str, Array]]:
    """What every model keeps of a side: the ids, their counts, and how their features are read."""
    ids = known.ids.ids
    document = {
        "ids": ids.tolist() if ids.dtype == object else None,
        "labels": known.encoding.labels,
        "numbers": known.encoding.numbers,
        "readings": {name: asdict(reading) for name, reading in known.encoding.recorded.items()},
    }
    arrays = {f"{known.kind}_counts": known.counts}
    if ids.dtype != object:
        arrays[f"{known.kind}_ids"] = ids
    return document, arrays


def unpacked_ids(kind: Kind, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> tuple[IdMap, Array, Encoding]:
    ids = checked_id_map(arrays[f"{kind}_ids"] if document["ids"] is None else document["ids"], kind)
    counts = checked_array(arrays, f"{kind}_counts", np.int64, len(ids) + 1, within=(0, MAX_IDS))
    return ids, counts, _unpacked_encoding(document)


def packed_population(population: Population) -> tuple[dict[str, Any], dict[str, Array]]:
    side = population.side
    kind = side.kind
    document, arrays = packed_ids(population)
    document |= {
        "count_edges": population.count_edges.tolist(),
        "effects": list(side.effects),
        "cold_effects": list(population.cold_effects),
    }
    arrays |= packed_side(side)
    if population.attribute_parts is not None:
        arrays[f"{kind}_attribute_parts"] = population.attribute_parts
    return document, arrays | packed_effects(f"{kind}_cold", population.cold_effects)


def unpacked_population(kind: Kind, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Population:
    ids, counts, encoding = unpacked_ids(kind, document, arrays)
    n_rows = len(ids) + 1
    edges = np.array(document["count_edges"], np.int64)

    sizes = {ACTIVITY: len(edges) + 1, PATTERN: PATTERN_RANK, DAMPED_PATTERN: PATTERN_RANK, NUMBERS: encoding.width}
    sizes |= {name: len(labels) for name, labels in encoding.labels.items()}
    side = unpacked_side(kind, n_rows, {name: sizes[name] for name in document["effects"]}, arrays)
    cold_sizes = {name: sizes[name] for name in document["cold_effects"]}
    cold_effects = unpacked_effects(f"{kind}_cold", cold_sizes, side.width, arrays)

    parts = aligned_floats(arrays, f"{kind}_attribute_parts", n_rows, side.width) if encoding.names else None
    return Population(ids, counts, side, edges, encoding, parts, cold_effects)


def _unpacked_encoding(document: Mapping[str, Any]) -> Encoding:
    labels = document["labels"]
    numbers = {name: (centre, spread) for name, (centre, spread) in document["numbers"].items()}
    readings = {}
    for name, entries in document.get("readings", {}).items():
        rules.check_document(entries, _READING_SCHEMA, name)
        readings[name] = Reading(**{key: entries[key] for key in _READING_SCHEMA})
        require(entries["kind"] in LABEL_KINDS or entries["size"] <= MAX_NUMBERS, f"the {name} has too many numbers")
    if readings:
        label_names = {name for name, reading in readings.items() if reading.kind in LABEL_KINDS}
        number_names = {number for name, reading in readings.items() for number in reading.number_names(name)}
        require(label_names == labels.keys() and number_names == numbers.keys(), "the features do not fit together")
    return Encoding(labels, numbers, readings)


def check_counts(population: KnownIds, n_partners: int) -> None:
    counts = population.counts
    highest = counts.max()
    if isinstance(population, Population):
        highest = max(highest, population.count_edges.max(initial=0))
    is_sound = counts.any() and counts[-1] == 0 and highest <= n_partners
    require(is_sound, f"the {population.kind}s' counts are out of range")
