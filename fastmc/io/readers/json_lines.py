"""JSON Lines: an object a line, whose keys are the columns."""

import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.json

from fastmc.errors import InputError
from fastmc.io.readers.input_files import Columns, InputFile
from fastmc.io.readers.source import Convert
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_MARK = "\ufeff"


class JsonLinesSource:
    """The first lines give the keys and their likely types."""

    is_text = False

    def __init__(self, file: InputFile) -> None:
        self.file, self.name = file, file.name
        self._kinds: dict[str, set[type]] = {}
        for _, record in self._records(_filled(file.head())):
            for key, value in record.items():
                self._kinds.setdefault(key, set()).update([] if value is None else [type(value)])
        self.names = list(self._kinds)

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        schema = pa.schema([(self.names[at], _arrow_type(self._kinds[self.names[at]])) for at in positions])

        def parse(block: memoryview) -> tuple[int, Columns] | None:
            columns = _typed(block, schema) or _untyped(block, schema.names)
            return None if columns is None else (len(columns[0]), convert(columns))

        n_rows = 0
        for parsed in self.file.parsed(parse, 0, workers):
            if parsed is None:
                raise self._fault(schema.names, n_rows)
            n_rows += parsed[0]
            yield parsed[1]

    def place(self, row: int) -> str:
        line, _ = next(itertools.islice(_filled(self.file.lines()), row, None))
        return f"{self.file.unit} {line:,}"

    def _fault(self, keys: Sequence[str], n_sound: int) -> InputError:
        for line, record in self._records(itertools.islice(_filled(self.file.lines()), n_sound, None)):
            if nested := [key for key in keys if isinstance(record.get(key), list | dict)]:
                return InputError(f"{self.file.where(line)}: {nested[0]} holds several values. It must hold one.")
        return InputError(f"{self.name} holds text that is not valid Unicode. Save it again in UTF-8.")

    def _records(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in lines:
            try:
                yield number, _record(line)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{self.file.where(number)} is not a JSON object ({getattr(error, 'msg', error)}). "
                    "JSON Lines has one whole object on each line."
                ) from None


def array_as_lines(file: InputFile) -> InputFile:
    """A file that holds one JSON array, with an element a line."""
    with file.seekable() as stream:
        check_memory(12 * stream.size(), f"Reading {file.name}", "Save it as JSON Lines, an object a line.")
        text = stream.read().decode(file.encoding).removeprefix(_MARK)
    try:
        lines = "\n".join(map(json.dumps, json.loads(text)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is neither one JSON array nor JSON Lines, an object a line ({error}).") from None
    return replace(file, encoding="utf-8", unit="record").holding(io.BytesIO(lines.encode()))


def _filled(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The number and text of each line that is not blank."""
    return ((number, text) for number, line in enumerate(lines, 1) if (text := line.removeprefix(_MARK).strip()))


def _record(line: str) -> dict[str, Any]:
    if not isinstance(record := json.loads(line), dict):
        raise ValueError(f"it is a {type(record).__name__}")
    return record


def _arrow_type(kinds: set[type]) -> Any:
    kinds = kinds - {int} if float in kinds else kinds
    return _TYPES.get(next(iter(kinds)), pa.string()) if len(kinds) == 1 else pa.string()


def _typed(block: memoryview, schema: Any) -> Columns | None:
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)  # the parser lets any bytes into text
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _untyped(block: memoryview, keys: Sequence[str]) -> Columns | None:
    """Arrow refuses a key whose type changes from line to line. As text, its values can stand together."""
    try:
        records = [_record(line) for _, line in _filled(io.StringIO(str(block, "utf-8"), newline=None))]
        return [pa.array([_as_text(record.get(key)) for record in records], pa.string()) for key in keys]
    except (ValueError, TypeError, RecursionError):
        return None


def _as_text(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return json.dumps(value) if isinstance(value, int | float) else value
