"""Operations on arrays with one entry for each rating. They work in pieces, to avoid large temporary arrays."""

import zlib

import numpy as np

from fastmc._typing import Array
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only
from fastmc.runtime.workers import spans

CHECKSUM_BLOCK = 1 << 20  # entries under one checksum; part of the store's format
_FEW_CODES = 8  # up to here, one comparison for each code is faster than raising the same few counters


def pair_keys(rows: Array, columns: Array | int) -> Array:
    """One number for each pair, which sorts by row and then by column."""
    return np.asarray(rows.astype(np.int64) << 32 | columns)


def offsets(counts: Array) -> Array:
    """The `indptr` of rows with these counts."""
    indptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=indptr[1:])
    return indptr


def padded(indptr: Array, n_rows: int) -> Array:
    """The `indptr` with empty rows at the end, up to `n_rows`."""
    if len(indptr) > n_rows:
        return indptr
    return np.pad(indptr, (0, n_rows + 1 - len(indptr)), "edge")


def run_or_rows(rows: Array) -> slice | Array:
    """Consecutive rows as a slice, which is quicker to read. Any others stay as they are."""
    is_run = len(rows) and (np.diff(rows.astype(np.int64)) == 1).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def checksums(array: Array) -> Array:
    """The CRC-32 of each block of the array."""
    return np.array([zlib.crc32(array[block].data) for block in spans(len(array), CHECKSUM_BLOCK)], np.uint32)


def is_identity(table: Array) -> bool:
    """Whether a lookup table maps each code to itself."""
    return np.array_equal(table, np.arange(len(table)))


def recoded(codes: Array, table: Array) -> Array:
    """Return `table[codes]` without NumPy's 8-byte copy of the codes, and with no copy if nothing changes."""
    if len(codes) < len(table):  # the checks below would cost more than the lookup
        return table.take(codes, mode="clip")
    if table.dtype == bool:
        return recoded(codes, table.view(np.uint8)).view(bool)
    if table.dtype == codes.dtype and is_identity(table):
        return codes
    out = np.empty(len(codes), table.dtype)
    has_kernel = codes.dtype == np.uint32 and table.dtype in (np.uint8, np.uint32) and codes.flags.c_contiguous
    for span in spans(len(codes)):
        if has_kernel:
            counting_sort.recode(read_only(codes[span]), np.require(table, requirements=["C", "W"]), out[span])
        else:
            table.take(codes[span], out=out[span], mode="clip")
    return out


def histogram(codes: Array, size: int) -> Array:
    """How often each code below `size` occurs."""
    counts = np.zeros(size, np.int64)
    for span in spans(len(codes)):
        if size <= _FEW_CODES:
            counts += [np.count_nonzero(codes[span] == code) for code in range(size)]
        else:
            counting_sort.count_keys(codes[span], counts)
    return counts
