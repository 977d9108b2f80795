"""How the training table was written, as part of a model file."""

from collections.abc import Mapping
from typing import Any

from fastmc._typing import KINDS
from fastmc.data.conventions import TableHabits
from fastmc.data.validation import are_other_names
from fastmc.runtime import schema as rules

TABLE_SCHEMA: rules.Schema = {
    "missing?": rules.list_of(rules.is_scalar),
    "id_columns": rules.pair(rules.is_text, rules.is_text),
    "other_columns?": are_other_names,
    "day_first?": rules.either(rules.is_null, rules.is_flag),
}


def packed_table_habits(habits: TableHabits) -> dict[str, Any]:
    return {
        "missing": habits.missing,
        "id_columns": [habits.column_names.get(kind, kind) for kind in KINDS],
        "other_columns": {role: name for role, name in habits.column_names.items() if role not in KINDS},
        "day_first": habits.day_first,
    }


def unpacked_table_habits(document: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `TableHabits`, from a model's document."""
    return {
        "missing": list(document.get("missing", ())),
        "column_names": dict(zip(KINDS, document["id_columns"], strict=True)) | document.get("other_columns", {}),
        "day_first": document.get("day_first"),
    }
