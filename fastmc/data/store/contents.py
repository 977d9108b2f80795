"""What a store says of its ratings: the ids, the values, and how they were read."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastmc.data.building import Cells
from fastmc.data.ids import IdMap
from fastmc.data.meaning import Meaning, cell_key
from fastmc.data.ratings import Ratings
from fastmc.data.store.columns import damaged_store
from fastmc.data.store.index import CONTENTS, Index, file_digest, read_index
from fastmc.data.store.rows import StoredRows
from fastmc.kernels.compiler import Array
from fastmc.runtime.archive import checked_array, read_archive, require, write_archive
from fastmc.runtime.atomic import FilePath
from fastmc.runtime.locations import local_path
from fastmc.runtime.workers import Workers

_AS_THEY_ARE = "no_times", "n_repeated", "n_empty", "taken", "time_unit"
_CODES = "likes", "dislikes", "missing"


def open_store(path: FilePath) -> Ratings:
    """The ratings in a store that `prepare` wrote. They stay on disk, and each block is checked on its first use."""
    folder = local_path(path)
    index, document = read_index(folder)
    if not (folder / CONTENTS).is_file():
        raise damaged_store(folder, f"{CONTENTS} is missing")
    if file_digest(folder / CONTENTS) != document.get("contents"):
        raise damaged_store(folder, f"{CONTENTS} has changed")
    contents, arrays = read_archive(folder / CONTENTS)
    try:
        cells = _cells(index, contents, arrays)
        counts = checked_array(arrays, "value_counts", np.int64, index.n_values)
    except (LookupError, TypeError, ValueError) as error:
        raise damaged_store(folder, repr(error)) from error
    with Workers() as workers:
        return Ratings(cells, workers, counts)


def write_contents(folder: Path, cells: Cells, value_counts: Array) -> None:
    """All of `cells` but the rows and their times."""
    document = {name: getattr(cells, name) for name in _AS_THEY_ARE}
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


def _cells(index: Index, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Cells:
    def entries(name: str) -> Any:
        return arrays[name] if name in arrays else document[name] and np.fromiter(document[name], object)

    rows, users, items = StoredRows.of(index, "by_user"), IdMap(entries("users")), IdMap(entries("items"))
    sizes = len(users), len(items), len(arrays["values"])
    require(sizes == (rows.n_rows, rows.n_columns, index.n_values), f"{CONTENTS} does not fit the index")
    return Cells(
        users,
        items,
        rows,
        arrays["values"],
        entries("labels"),
        rows.times if rows.has_times else None,
        names=tuple(document["names"]),
        meaning=Meaning(**document["meaning"], synonyms=dict(document["synonyms"])),
        **{name: document[name] for name in _AS_THEY_ARE},
    )


def _plain(codes: Iterable[Any] | None) -> list[Any] | None:
    """Each in a form that JSON holds, and that means the same."""

    def plain(code: Any) -> Any:
        if isinstance(code := code.item() if isinstance(code, np.generic) else code, str | int):
            return code
        return str(key) if isinstance(key := cell_key(code), float) and math.isinf(key) else key

    return None if codes is None else list(map(plain, codes))
