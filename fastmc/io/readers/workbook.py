"""Excel and OpenDocument workbooks. A sheet becomes CSV in memory, and is then read as any text is."""

import csv
import io
import sys
from typing import Any

import pyarrow as pa

from fastmc.data.columns import Request, listed
from fastmc.errors import InputError, shown
from fastmc.io.readers.headers import names_roles
from fastmc.io.readers.input_file import InputFile
from fastmc.runtime.memory import check_memory

_TOP_ROWS = 20  # in which a header is looked for
# The last python-calamine for Python 3.10 lacks this option, and later ones warn unless they get it.
_SHEET_OPTIONS: dict[str, Any] = {"load_merged_cells": False} if sys.version_info >= (3, 11) else {}
_BYTES_PER_CELL = 100


def sheet_as_text(file: InputFile, sheet: str | int | None, request: Request) -> InputFile:
    try:
        import python_calamine as calamine
    except ImportError:
        raise InputError(
            f'{file.name} is a workbook. To read those, run pip install -e ".[excel]" in a clone of fastmc. '
            "Or save the sheet as CSV."
        ) from None
    with file.seekable() as stream:
        content = io.BytesIO(stream.read())
    try:
        with calamine.CalamineWorkbook.from_filelike(content) as book:
            tabs = [tab for tab in book.sheets_metadata if tab.typ == calamine.SheetTypeEnum.WorkSheet]

            def load(name: str) -> Any:
                return book.get_sheet_by_name(name, **_SHEET_OPTIONS)

            if sheet is None:
                names = [tab.name for tab in tabs if tab.visible == calamine.SheetVisibleEnum.Visible]
                chosen = _choose_sheet(file, list(map(load, names)), request)
            else:
                chosen = load(_sheet_name(file, [tab.name for tab in tabs], sheet))
    except calamine.CalamineError as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}") from error
    n_cells = (chosen.total_height + 1) * (chosen.total_width + 1)
    check_memory(_BYTES_PER_CELL * n_cells, f"Reading {n_cells:,} cells of {file.name}", "Save the sheet as CSV.")
    text = io.StringIO()
    csv.writer(text).writerows(_cells(chosen))
    return InputFile(f"{file.name}, sheet {shown(chosen.name)}", pa.py_buffer(text.getvalue().encode()), unit="row")


def _choose_sheet(file: InputFile, sheets: list[Any], request: Request) -> Any:
    """The one sheet that holds a table or, among several, whose header names what is wanted."""
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets[:1]
    candidates = [sheet for sheet in tables if _has_header(sheet, request)] or tables
    if len(candidates) != 1:
        names = [sheet.name for sheet in candidates]
        raise InputError(f"{file.name} has the sheets {listed(names)}. Name one with sheet= (--sheet).")
    return candidates[0]


def _has_header(sheet: Any, request: Request) -> bool:
    return any(names_roles(row, request, len(request.roles)) for row in _cells(sheet, _TOP_ROWS))


def _sheet_name(file: InputFile, names: list[str], sheet: str | int) -> str:
    for name in names:
        if isinstance(sheet, str) and name.casefold() == sheet.casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise InputError(f"{file.name} has no sheet called {shown(sheet)}. Choose from {listed(names)}.")


def _cells(sheet: Any, n_rows: int | None = None) -> list[list[str]]:
    return [list(map(_as_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=n_rows)]


def _as_text(cell: Any) -> str:
    """A spreadsheet keeps 15 digits. A longer number shows that it has lost the rest."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return " ".join(str(cell).splitlines())  # so that a row is a line
