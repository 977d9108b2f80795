"""SciPy's sparse matrices, as Matrix Market or .npz."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from fastmc.data.matrix_tables import stored_entries
from fastmc.errors import InputError, shown
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.source import Convert
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_BYTES_PER_ENTRY = 40
_STRAY_TEXT = re.compile(rb"(?i)(?<![a-z])(?!nan\b|inf\b)[^\d\s.e+-]+|(?<=e)[a-z]+")


class MatrixSource:
    """One row for each entry. The ids are the numbers of the rows and columns, as the file counts them."""

    is_text = False

    def __init__(self, file: InputFile, is_market: bool, roles: Sequence[str]) -> None:
        self.names = roles
        self.name = file.name
        self._file = file
        self._is_market = is_market

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        columns = self._entries()
        yield convert([columns[position] for position in positions])

    def place(self, row: int) -> str:
        rows, columns, _ = self._entries()
        return f"cell ({rows[row]}, {columns[row]})"

    def _entries(self) -> Columns:
        with self._file.seekable() as stream:
            check_memory(4 * stream.size(), f"Reading {self.name}", "Use a larger machine.")
            content = stream.read().removeprefix(codecs.BOM_UTF8)
        try:
            return _market_entries(content, self.name) if self._is_market else _npz_entries(content)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # zipfile, NumPy and SciPy report damage with many types of error
            kind = "a Matrix Market file" if self._is_market else "a matrix that scipy.sparse.save_npz wrote"
            raise InputError(f"{self.name} cannot be read as {kind}: {error}") from error


def _market_entries(content: bytes, name: str) -> Columns:
    _, _, n_entries, _, field, _ = scipy.io.mminfo(io.BytesIO(content))
    body = re.sub(rb"\A(\s*%.*\n)*", b"", content, count=1)
    content = content[: len(content) - len(body)] + _plain_numbers(body)
    if field == "integer":  # SciPy would read 1e1 as the integer 1
        content = re.sub(rb"(?i)integer", b"real", content, count=1)
    if n_entries > 2 * len(content):
        raise ValueError(f"it claims {n_entries:,} entries, and is too short for them")
    check_memory(_BYTES_PER_ENTRY * n_entries, f"Reading {name}", "Use a larger machine.")
    if not content.endswith(b"\n"):
        content += b"\n"
    matrix: Any = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
    if isinstance(matrix, np.ndarray):
        rows, columns = np.nonzero(~np.isnan(matrix))
        values = matrix[rows, columns]
    else:
        rows, columns = matrix.coords
        values = matrix.data
    if field == "integer":
        if (values % 1 != 0).any():
            raise ValueError("its integer entries hold fractions")
        values = values.astype(np.int64)
    return [pa.array(column) for column in (rows + 1, columns + 1, values)]


def _plain_numbers(body: bytes) -> bytes:
    """The entries as SciPy reads them right. It stops where it knows no number, so 3,5 would be 3 and 0.5D+01 0.5."""
    if b"%" in body:
        body = re.sub(rb"%.*", b"", body)
    body = body.translate(bytes.maketrans(b"Dd", b"ee"))
    if body.translate(None, b"0123456789.eE+- \t\r\n") and (stray := _STRAY_TEXT.search(body)):
        raise ValueError(f"an entry holds {shown(stray[0].decode(errors='replace'))}, and so is not a number")
    return body


def _npz_entries(content: bytes) -> Columns:
    matrix: Any = scipy.sparse.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):  # SciPy's own loops trust the offsets
        matrix.check_format(full_check=True)
    return [pa.array(column) for column in stored_entries(matrix)]
