"""What a store says of its ratings: the ids, the values, and how they were read."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import NO_TIME_COLUMN, RatingCells
from fastmc.data.meaning import Meaning, cell_key
from fastmc.data.ratings import Ratings
from fastmc.data.validation import are_labels, checked_id_map, is_code
from fastmc.errors import InputError
from fastmc.io.store.index import CONTENTS, Index, file_digest, read_index
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.stored_rows import StoredRows
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import read_archive, write_archive
from fastmc.runtime.locations import FilePath, local_path
from fastmc.runtime.schema import checked_array, require
from fastmc.runtime.workers import Workers

_AS_THEY_ARE = "n_repeated", "n_empty", "time_unit"
_CODES = "likes", "dislikes", "missing"

_NAME = rules.either(rules.is_text, rules.is_flag, rules.whole(-(2**64), 2**64))
_DOCUMENT: rules.Schema = {
    "users?": rules.is_list,
    "items?": rules.is_list,
    "labels?": rules.either(rules.is_null, are_labels),
    "names": rules.pair(_NAME, _NAME),
    "meaning": dict.fromkeys(_CODES, rules.either(rules.is_null, rules.list_of(is_code))),
    "synonyms": rules.list_of(rules.pair(is_code, rules.number())),
    "time_unit": rules.either(rules.is_null, rules.one_of("s", "ms", "us", "ns")),
    "no_times": rules.is_text,
    "taken": rules.is_text,
    "n_repeated": rules.whole(),
    "n_empty": rules.whole(),
}


def open_store(path: FilePath) -> Ratings:
    """The ratings in a store that `prepare` wrote. They stay on disk, and each block is checked on its first use."""
    folder = local_path(path)
    index, document = read_index(folder)
    if not (folder / CONTENTS).is_file():
        raise damaged_store(folder, f"{CONTENTS} is missing")
    if file_digest(folder / CONTENTS) != document["contents"]:
        raise damaged_store(folder, f"{CONTENTS} has changed")
    try:
        contents, arrays = read_archive(folder / CONTENTS)
    except InputError as error:
        raise damaged_store(folder, f"{CONTENTS}: {error.__cause__ or error}") from error
    with rules.refusing(lambda cause: damaged_store(folder, f"{CONTENTS}: {cause}")):
        rules.check_document(contents, _DOCUMENT)
        cells = _cells(index, contents, arrays)
        n_ratings = cells.by_user.n_cells
        counts = checked_array(arrays, "value_counts", np.int64, index.n_values, within=(0, n_ratings))
        require(counts.sum() == n_ratings, "value_counts does not fit the index")
    with Workers() as workers:
        return Ratings(cells, workers, counts)


def write_contents(folder: Path, cells: RatingCells, value_counts: Array) -> None:
    """All of `cells` but the rows and their times."""
    document = {name: getattr(cells, name) for name in _AS_THEY_ARE}
    document |= {"no_times": cells.why_no_times, "taken": cells.origin}
    document["names"] = [name if isinstance(name, str | int) else str(name) for name in cells.names]
    document["meaning"] = {name: _plain(getattr(cells.meaning, name)) for name in _CODES}
    document["synonyms"] = list(zip(_plain(cells.meaning.synonyms) or (), cells.meaning.synonyms.values(), strict=True))
    arrays = {"values": cells.values, "value_counts": value_counts}
    for name, entries in ("users", cells.users.ids), ("items", cells.items.ids), ("labels", cells.labels):
        if entries is not None and entries.dtype != object:
            arrays[name] = entries
        else:  # ids are plain already, and may be millions
            document[name] = _plain(entries) if entries is None or name == "labels" else entries.tolist()
    write_archive(folder / CONTENTS, document, arrays)


def _cells(index: Index, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> RatingCells:
    entries = {**document, **arrays}
    rows = StoredRows.from_index(index, "by_user")
    users, items = (checked_id_map(entries[f"{kind}s"], kind) for kind in ("user", "item"))
    require((len(users), len(items)) == (rows.n_rows, rows.n_columns), "the ids do not fit the index")
    return RatingCells(
        users,
        items,
        rows,
        _checked_values(arrays, index.n_values),
        _checked_labels(entries["labels"], index.n_values),
        index.files.get("by_user.times"),
        time_error="" if document["no_times"] == NO_TIME_COLUMN else document["no_times"],
        origin=document["taken"],
        names=tuple(document["names"]),
        meaning=Meaning(**document["meaning"], synonyms=dict(document["synonyms"])),
        **{name: document[name] for name in _AS_THEY_ARE},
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


def _plain(codes: Iterable[Any] | None) -> list[Any] | None:
    """Each in a form that JSON holds, and that means the same."""

    def plain(code: Any) -> Any:
        if isinstance(code := code.item() if isinstance(code, np.generic) else code, str | int):
            return code
        return str(key) if isinstance(key := cell_key(code), float) and math.isinf(key) else key

    return None if codes is None else list(map(plain, codes))
