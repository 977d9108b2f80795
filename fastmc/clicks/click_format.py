"""A model of implicit data as a JSON document and named arrays, and back. docs/file-formats.md describes the format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastmc._typing import KINDS, Array
from fastmc.clicks.click_model import CODE_COUNTS, ClickIds, ClickModel, click_events
from fastmc.data.conventions import ClickConventions
from fastmc.factors.serialization.history_format import HISTORY_SCHEMA, packed_history, unpacked_history
from fastmc.factors.serialization.population_format import IDS_SCHEMA, check_counts, packed_ids, unpacked_ids
from fastmc.factors.serialization.table_format import TABLE_SCHEMA, packed_table_habits, unpacked_table_habits
from fastmc.picks import pick_format
from fastmc.runtime import schema as rules
from fastmc.runtime.workers import Workers

SCHEMA: rules.Schema = {
    "seed": rules.whole(0, 2**64 - 1),
    **TABLE_SCHEMA,
    **HISTORY_SCHEMA,
    "user": IDS_SCHEMA,
    "item": IDS_SCHEMA,
    "picks": pick_format.SCHEMA,
}


def without_clicks(model: ClickModel, workers: Workers) -> ClickModel:
    """A copy to save, which does not show who clicked what."""
    return replace(model, history=None, times=None, picks=model.picks.without_history(workers))


def packed(model: ClickModel, workers: Workers) -> tuple[dict[str, Any], dict[str, Array]]:
    document, arrays = packed_history(model.history, model.times)
    document |= {"seed": model.seed, **packed_table_habits(model.conventions)}
    for side in model.users, model.items:
        document[side.kind], side_arrays = packed_ids(side)
        arrays |= side_arrays
    model.picks.model(workers)  # lists are this model's only job, so its file is always ready for them
    document["picks"], pick_arrays = pick_format.packed(model.picks, workers)
    return document, arrays | pick_arrays


def unpacked(document: Mapping[str, Any], arrays: Mapping[str, Array]) -> ClickModel:
    """From a document that has passed `SCHEMA`. Raises ValueError where the parts do not fit together."""
    users, items = (ClickIds(kind, *unpacked_ids(kind, document[kind], arrays)) for kind in KINDS)
    check_counts(users, len(items))
    check_counts(items, len(users))
    history, times = unpacked_history(document, arrays, users, items, len(CODE_COUNTS))
    events = None if history is None else click_events(history, times)
    encodings = users.encoding, items.encoding
    picks = pick_format.unpacked(
        document["picks"], arrays, events, (len(users), len(items)), encodings, document["seed"]
    )
    conventions = ClickConventions(**unpacked_table_habits(document))
    return ClickModel(conventions, users, items, history, times, document["seed"], picks)
