"""What a store says about its ratings: the ids, the values, and how they were read."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.lazy_rows import LazyTimes
from fastmc.data.meaning import Meaning, cell_key
from fastmc.data.ratings import Ratings
from fastmc.data.validation import are_labels, are_other_names, checked_id_map, is_code
from fastmc.io.store.index import Index
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.opening import despite_commits, latest_index, read_store
from fastmc.io.store.stored_rows import StoredRows
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import FilePath, as_place, resolved
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import Workers

# The format marks "no error" with this fixed value of the key "no_times". It must never change.
_NO_TIME_ERROR = "These ratings have no time column. Name one with time= (--time)."
_MEANING_KEYS = "likes", "dislikes", "missing"

_NAME = rules.either(rules.is_text, rules.is_flag, rules.whole(-(2**64), 2**64))
_DOCUMENT: rules.Schema = {
    "users?": rules.is_list,
    "items?": rules.is_list,
    "labels?": rules.either(rules.is_null, are_labels),
    "names": rules.pair(_NAME, _NAME),
    "other_names?": are_other_names,
    "meaning": dict.fromkeys(_MEANING_KEYS, rules.either(rules.is_null, rules.list_of(is_code))),
    "implicit?": rules.is_flag,
    "levels?": rules.either(rules.is_null, rules.list_of(is_code)),
    "words?": rules.either(rules.is_null, rules.list_of(rules.is_text)),
    "synonyms": rules.list_of(rules.pair(is_code, rules.number())),
    "time_unit": rules.either(rules.is_null, rules.one_of("s", "ms", "us", "ns")),
    "day_first?": rules.either(rules.is_null, rules.is_flag),
    "no_times": rules.is_text,
    "taken": rules.is_text,
    "n_repeated": rules.whole(),
    "n_empty": rules.whole(),
}


def open_store(path: FilePath) -> Ratings:
    """Open a store that `prepare` wrote.

    Parameters
    ----------
    path : path
        The store's folder.

    Returns
    -------
    Ratings
        They stay on disk. Each block is checked when it is first used.
    """
    folder = resolved(path)
    return despite_commits(folder, lambda: ratings_of(latest_index(read_store(folder))))


def ratings_of(index: Index) -> Ratings:
    """The ratings of a store's latest version."""
    folder = as_place(index.address.folder)
    contents, arrays = index.contents.read(folder)
    with rules.refusing(lambda cause: damaged_store(folder, f"{index.contents.name}: {cause}")):
        rules.check_document(contents, _DOCUMENT)
        cells = _checked_cells(index, contents, arrays)
        n_ratings = cells.by_user.n_cells
        counts = checked_array(arrays, "value_counts", np.int64, index.n_values, within=(0, n_ratings))
        require(counts.sum() == n_ratings, "value_counts does not fit the index")
    with Workers() as workers:
        return Ratings(cells, workers, counts)


def write_contents(file: Path, cells: RatingCells, value_counts: Array) -> None:
    """Write all of `cells` except the rows and their times."""
    document: dict[str, Any] = {
        "no_times": cells.time_error or _NO_TIME_ERROR,
        "n_repeated": cells.n_repeated,
        "n_empty": cells.n_empty,
        "taken": cells.origin,
        "time_unit": cells.time_unit,
        "day_first": cells.day_first,
        "names": [name if isinstance(name, str | int) else str(name) for name in cells.names],
        "other_names": cells.other_names,
        "meaning": {name: _json_codes(getattr(cells.meaning, name)) for name in _MEANING_KEYS},
        "levels": _json_codes(cells.meaning.levels),
        "words": cells.words,
        "synonyms": [(_json_code(word), number) for word, number in cells.meaning.synonyms.items()],
    }
    if cells.is_implicit:  # the digest of a store of ratings stays what it was, since models refer to it
        document["implicit"] = True
    arrays = {"values": cells.values, "value_counts": value_counts}
    for name, ids in ("users", cells.users.ids), ("items", cells.items.ids):
        if ids.dtype == object:
            document[name] = ids.tolist()
        else:
            arrays[name] = ids
    if cells.labels is None or cells.labels.dtype == object:
        document["labels"] = _json_codes(cells.labels)
    else:
        arrays["labels"] = cells.labels
    write_archive(file, document, arrays)


def _checked_cells(index: Index, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> RatingCells:
    entries = {**document, **arrays}
    rows = StoredRows.from_index(index, "by_user")
    users = checked_id_map(entries["users"], "user")
    items = checked_id_map(entries["items"], "item")
    require(len(users) == rows.n_rows and len(items) == rows.n_columns, "the ids do not fit the index")
    words = document.get("words")
    require(words is None or len(words) == index.n_values, "the words do not fit the values")
    values = _checked_values(arrays, index.n_values)
    meaning = Meaning(**document["meaning"], levels=document.get("levels"), synonyms=dict(document["synonyms"]))
    if document.get("implicit"):
        require(
            values[0] > 0 and meaning.likes is meaning.dislikes is meaning.levels is None, "the values are no counts"
        )
        meaning = replace(meaning, is_implicit=True)
    return RatingCells(
        users=users,
        items=items,
        by_user=rows,
        values=values,
        labels=_checked_labels(entries["labels"], index.n_values),
        words=words,
        time_column=LazyTimes(rows) if index.has_times else None,
        time_unit=document["time_unit"],
        day_first=document.get("day_first"),
        time_error="" if document["no_times"] == _NO_TIME_ERROR else document["no_times"],
        names=tuple(document["names"]),
        other_names=document.get("other_names", {}),
        n_repeated=document["n_repeated"],
        n_empty=document["n_empty"],
        origin=document["taken"],
        meaning=meaning,
    )


def _checked_values(arrays: Mapping[str, Array], n_values: int) -> Array:
    dtype = np.int64 if arrays["values"].dtype.kind == "i" else np.float64
    values = checked_array(arrays, "values", dtype, n_values)
    require(np.isfinite(values).all() and (values[1:] > values[:-1]).all(), "values is not finite and ascending")
    return values


def _checked_labels(stored: Array | list[Any] | None, n_values: int) -> Array | None:
    if stored is None:
        return None
    labels = np.fromiter(stored, object) if isinstance(stored, list) else stored
    require(labels.shape == (n_values,) == (2,) and labels[0] != labels[1], "the labels are not a dislike and a like")
    return labels


def _json_codes(codes: Iterable[Any] | None) -> list[Any] | None:
    return None if codes is None else list(map(_json_code, codes))


def _json_code(code: Any) -> Any:
    """A code in a form that JSON can hold, and that means the same."""
    if isinstance(code, np.generic):
        code = code.item()
    if isinstance(code, str | int):
        return code
    key = cell_key(code)
    return str(key) if isinstance(key, float) and math.isinf(key) else key
