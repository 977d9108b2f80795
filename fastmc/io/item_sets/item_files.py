"""Files of pairs or of items, as `--exclude` and `--candidates` take them."""

import itertools
import re
from dataclasses import replace

import numpy as np

from fastmc.data.columns import PAIR, Request, role_of
from fastmc.data.conventions import TableHabits
from fastmc.data.ids import IdMap
from fastmc.data.tables import Table, as_column
from fastmc.errors import InputError
from fastmc.io.item_sets.item_tables import id_positions
from fastmc.io.pair_files import PairFiles
from fastmc.io.readers.arrow_columns import whole_columns
from fastmc.io.readers.by_id import read_ids
from fastmc.io.readers.formats import open_source
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.input_paths import Part, table_parts
from fastmc.io.readers.partitions import with_partition_keys
from fastmc.io.readers.reading import read_table
from fastmc.runtime.locations import as_place
from fastmc.runtime.workers import Workers

_SEVERAL_CELLS = re.compile(r"[,;|{\s]|::")  # a separator, or the start of a JSON object


def read_item_files(files: PairFiles, conventions: TableHabits, users: IdMap, items: IdMap, workers: Workers) -> Table:
    """The user and item columns, or the item column alone. The start of the first file shows which there are."""
    request = files.request(conventions)
    if "user" in request.given:
        return files.table(conventions, workers)
    parts = table_parts(files.paths)
    names = [part.name for part in parts]
    if not as_place(names[0]).is_file():  # a pipe can be read only once, so its two columns are judged afterwards
        return read_table(files.paths, request, files.dialect, workers)[0]

    first_file = InputFile.from_name(names[0], files.dialect.encoding)
    is_divided = bool(parts[0].keys.keys() - parts[0].outer_keys)  # the folders' names may hold the users
    if not is_divided and _has_an_id_on_each_line(first_file, items):
        return _table_of_lines(names, files.dialect.encoding, items)
    positions = id_positions(_first_rows(first_file, parts[0], request, files, workers), request, users, workers)
    if "user" in positions:
        return files.table(conventions, workers)
    item_request = Request(("item",), {"item": request.given.get("item", positions["item"])})
    table, _ = read_table(files.paths, item_request, files.dialect, workers)
    return replace(table, names=PAIR[1:])


def _has_an_id_on_each_line(file: InputFile, items: IdMap) -> bool:
    try:
        with file.naming_errors():
            lines = [line.strip().strip('"') for line in file.head() if line.strip()]
    except InputError:  # it is no text
        return False
    is_known = items.rows_of(as_column(lines)) >= 0
    is_unclear = np.array([bool(_SEVERAL_CELLS.search(line)) for line in lines], bool)
    return bool(not is_unclear.any() or is_known[is_unclear].any() or is_known.mean() > 0.5)


def _table_of_lines(names: list[str], encoding: str, items: IdMap) -> Table:
    """The first line is a header if it names a role, such as "item", and is no item itself."""
    ids = [line for name in names for line in read_ids(name, encoding)]
    if ids and role_of(ids[0]) in PAIR and items.rows_of(as_column(ids[:1]))[0] < 0:
        return Table([ids[0]], [as_column(ids[1:])], names[0])
    return Table(["item"], [as_column(ids)], names[0])


def _first_rows(file: InputFile, part: Part, request: Request, files: PairFiles, workers: Workers) -> Table:
    """The first batch of rows. Its cells are left out if a column is named for the users, which settles the matter."""
    with file.naming_errors():
        source = with_partition_keys(open_source(file, request, files.dialect), part, request, files.dialect)
        table = Table(source.names, [], source.name)
        if "user" in table.find(replace(request, roles=())):
            return table
        batches = source.read(range(len(source.names)), lambda columns: columns, workers)
        first_batches = list(itertools.islice(batches, 1))
    return replace(table, columns=whole_columns(first_batches, len(source.names)))
