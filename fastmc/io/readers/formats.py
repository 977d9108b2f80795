"""Which format a file has. Its first bytes tell, so standard input and oddly named files need no option."""

import re
import zipfile
from dataclasses import replace

from fastmc.data.columns import Request, matrix_roles
from fastmc.errors import InputError, NoRatingsError
from fastmc.io.readers.folders import is_parquet_name
from fastmc.io.readers.input_file import BYTE_ORDER_MARK, InputFile
from fastmc.io.readers.json_lines import JsonLinesSource, array_as_lines
from fastmc.io.readers.layout import find_layout
from fastmc.io.readers.matrices import MatrixSource
from fastmc.io.readers.parquet import ParquetSource
from fastmc.io.readers.source import Dialect, Source
from fastmc.io.readers.text import TextSource
from fastmc.io.readers.workbook import sheet_as_text

_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(r"\.(tar|tgz|tar\.\w+|7z|rar)$", re.IGNORECASE)

# The first bytes of each format.
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_XZ = b"\xfd7zXZ"
_PARQUET = b"PAR1\x15"


def open_source(file: InputFile, request: Request, dialect: Dialect, first_number: int = 0) -> Source:
    """`first_number` is the number of rows of a wide table that earlier files have numbered."""
    source = _open_by_format(file, request, dialect, first_number)
    if not has_no_rows(source):  # the caller may pass over such a part
        check_has_columns(source)
    return source


def check_has_columns(source: Source) -> None:
    if not source.names:
        error = NoRatingsError if has_no_rows(source) else InputError
        raise error(f"{source.name} holds no table: it has no columns.")


def has_no_rows(source: Source) -> bool:
    """Whether a file says so itself. The columns of such a part are often missing, or of other types."""
    return isinstance(source, ParquetSource) and not source.n_rows


def _open_by_format(file: InputFile, request: Request, dialect: Dialect, first_number: int) -> Source:
    start = file.first_bytes()
    members = _zip_members(file) if start.startswith(_ZIP) else []
    if start.startswith(_OLD_EXCEL) or any(name.startswith("xl/") or name == "content.xml" for name in members):
        sheet = sheet_as_text(file, dialect.sheet, request)
        return TextSource(find_layout(sheet, request, replace(dialect, sep=",")))
    if dialect.sheet is not None:
        raise InputError(f"{file.name} is not a workbook, so it has no sheets. Leave out sheet= (--sheet).")
    if "fastmc.json" in members:
        raise InputError(f"{file.name} is a fitted model, and a table belongs here.")
    is_npz = any(name.endswith(".npy") for name in members)
    if is_npz or b"%%matrixmarket" in start.lower() or file.name.lower().endswith(".mtx"):
        return MatrixSource(file, is_market=not members, roles=matrix_roles(request.meaning))
    if members or start.startswith(_XZ) or _ARCHIVE_NAME.search(file.name):
        raise InputError(f"{file.name} is an archive that is not read. Unpack it, and name the file inside.")
    if start.startswith(_PARQUET) or is_parquet_name(file.name):
        return ParquetSource(file, first_number, is_wide=dialect.layout == "wide")
    opening = start.decode(file.encoding, "ignore").lstrip(BYTE_ORDER_MARK + " \t\r\n")
    if re.fullmatch(r"\[\s*\]\s*", opening):
        raise NoRatingsError(f"{file.name} is empty.")
    if re.match(r"\[\s*\{", opening):
        return JsonLinesSource(array_as_lines(file), allows_lists=len(request.roles) == 1)
    if re.match(r'\{\s*"', opening) or (opening and _JSON_NAME.search(file.name)):
        return JsonLinesSource(file, allows_lists=len(request.roles) == 1)
    return TextSource(find_layout(file, request, dialect))


def _zip_members(file: InputFile) -> list[str]:
    try:
        with file.seekable() as stream, zipfile.ZipFile(stream) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{file.name} cannot be read: it is a zip archive that is damaged or cut short.") from error
