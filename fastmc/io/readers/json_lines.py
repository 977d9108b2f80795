"""JSON Lines: one object on each line. Its keys are the columns."""

import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.json

from fastmc.errors import InputError
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.input_file import BYTE_ORDER_MARK, InputFile
from fastmc.io.readers.source import Convert
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class JsonLinesSource:
    """The first lines give the keys and their likely types."""

    is_text = False

    def __init__(self, file: InputFile, allows_lists: bool = False) -> None:
        self.file = file
        self.name = file.name
        self._value_types: dict[str, set[type]] = {}
        self._lists: dict[str, list[Any]] = {}  # by key, the elements of the first lists
        for _, record in self._records(_filled_lines(file.head())):
            for key, value in record.items():
                types = self._value_types.setdefault(key, set())
                if value is not None:
                    types.add(type(value))
                if allows_lists and isinstance(value, list):
                    self._lists.setdefault(key, []).extend(value)
        self.names = list(self._value_types)

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        keys = [self.names[position] for position in positions]
        schema = pa.schema([(key, self._type_of(key)) for key in keys])

        def parse(block: memoryview) -> tuple[int, Columns] | None:
            columns = _parse_typed(block, schema) or _parse_as_text(block, keys)
            return None if columns is None else (len(columns[0]), convert(columns))

        n_rows = 0
        for parsed in self.file.parse_blocks(parse, self.file.n_skipped_bytes, workers):
            if parsed is None:
                raise self._find_error(keys, n_rows)
            batch_size, batch = parsed
            n_rows += batch_size
            yield batch

    def place(self, row: int) -> str:
        line, _ = next(itertools.islice(self._lines(), row, None))
        return f"{self.file.unit} {line:,}"

    def _lines(self) -> Iterator[tuple[int, str]]:
        n_skipped_lines = self.file.count_lines(0, self.file.n_skipped_bytes)
        return _filled_lines(self.file.lines(self.file.n_skipped_bytes, n_skipped_lines), n_skipped_lines + 1)

    def _type_of(self, key: str) -> Any:
        if key in self._lists:  # tags, or an embedding
            return pa.list_(_arrow_type(set(map(type, self._lists[key])) - {type(None)}))
        return _arrow_type(self._value_types[key])

    def _find_error(self, keys: Sequence[str], n_good_rows: int) -> InputError:
        lines = itertools.islice(self._lines(), n_good_rows, None)
        for line, record in self._records(lines):
            if nested := [key for key in keys if isinstance(record.get(key), list | dict)]:
                return InputError(f"{self.file.where(line)}: {nested[0]} holds several values. It must hold one.")
        return InputError(f"{self.name} holds text that is not valid Unicode. Save it again in UTF-8.")

    def _records(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in lines:
            try:
                yield number, _parse_record(line)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{self.file.where(number)} is not a JSON object ({getattr(error, 'msg', error)}). "
                    "JSON Lines has one whole object on each line."
                ) from None


def array_as_lines(file: InputFile) -> InputFile:
    """A file that holds one JSON array, rewritten with one element on each line."""
    with file.seekable() as stream:
        check_memory(12 * stream.size(), f"Reading {file.name}", "Save it as JSON Lines, an object a line.")
        text = stream.read().decode(file.encoding).removeprefix(BYTE_ORDER_MARK)
    try:
        lines = "\n".join(map(json.dumps, json.loads(text)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is neither one JSON array nor JSON Lines, an object a line ({error}).") from None
    return replace(file, encoding="utf-8", unit="record").with_content(io.BytesIO(lines.encode()))


def _filled_lines(lines: Iterable[str], first_number: int = 1) -> Iterator[tuple[int, str]]:
    """The number and text of each line that is not blank."""
    for number, line in enumerate(lines, first_number):
        text = line.removeprefix(BYTE_ORDER_MARK).strip()
        if text:
            yield number, text


def _parse_record(line: str) -> dict[str, Any]:
    record = json.loads(line)
    if not isinstance(record, dict):
        raise ValueError(f"it is a {type(record).__name__}")
    return record


def _arrow_type(types: set[type]) -> Any:
    """The type for a key whose values have these types. Mixed ones become text."""
    if types == {int, float}:
        return pa.float64()
    return _ARROW_TYPES.get(next(iter(types)), pa.string()) if len(types) == 1 else pa.string()


def _parse_typed(block: memoryview, schema: Any) -> Columns | None:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)  # the parser does not check that text is UTF-8
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _parse_as_text(block: memoryview, keys: Sequence[str]) -> Columns | None:
    """Arrow refuses a key whose type changes from line to line. As text, its values can stand together."""
    try:
        lines = io.StringIO(str(block, "utf-8"), newline=None)
        records = [_parse_record(line) for _, line in _filled_lines(lines)]
        return [pa.array([_as_text(record.get(key)) for record in records], pa.string()) for key in keys]
    except (ValueError, TypeError, RecursionError):
        return None


def _as_text(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return json.dumps(value) if isinstance(value, int | float) else value
