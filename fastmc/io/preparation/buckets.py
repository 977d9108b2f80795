"""Cells in scratch files, by ranges of rows that each fit in memory. Every file is written and read in order."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, recoded
from fastmc.data.rows import SparseRows
from fastmc.io.preparation.spill import append_to
from fastmc.runtime.workers import Workers, spans


class Buckets:
    """A bucket has at most `size` cells, or else just one row. Its cells keep the order in which they came."""

    def __init__(self, folder: Path, counts: Array, size: int, workers: Workers) -> None:
        """No row may get more cells than its entry in `counts`."""
        folder.mkdir()
        self._folder = folder
        self._size = size
        self._workers = workers
        boundaries = _bucket_boundaries(counts, size)
        self.ranges = [slice(start, stop) for start, stop in itertools.pairwise(boundaries)]
        self._bucket_of_row = np.repeat(np.arange(len(self.ranges), dtype=np.uint32), np.diff(boundaries))
        self._n_cells = np.zeros(len(self.ranges), np.int64)
        self._dtypes: list[np.dtype] = []

    def add(self, fields: Sequence[Array]) -> None:
        """Add some cells. The first field holds their rows, and the others hold whatever goes with them."""
        n_cells = len(fields[0])
        buckets = recoded(fields[0], self._bucket_of_row)
        positions = np.arange(n_cells, dtype=np.uint32)
        no_codes = np.zeros(n_cells, np.uint8)
        by_bucket = SparseRows.from_cells(buckets, positions, no_codes, (len(self.ranges), n_cells), self._workers)

        def write(bucket: int) -> None:
            members = by_bucket.part(slice(bucket, bucket + 1)).columns.astype(np.intp)
            for number, field in enumerate(fields):
                append_to(self._file(bucket, number), field.take(members))

        self._workers.map(write, np.flatnonzero(by_bucket.counts).tolist())
        self._n_cells += by_bucket.counts
        self._dtypes = [field.dtype for field in fields]

    def drain(self, bucket: int) -> Iterator[list[Array]]:
        """Read a bucket's fields, at most `size` cells at a time, and delete it. Rows count from its first row."""
        files = [self._file(bucket, number) for number in range(len(self._dtypes))]
        for span in spans(int(self._n_cells[bucket]), self._size):
            fields = [
                np.fromfile(file, dtype, span.stop - span.start, offset=span.start * dtype.itemsize)
                for file, dtype in zip(files, self._dtypes, strict=True)
            ]
            fields[0] -= np.uint32(self.ranges[bucket].start)
            yield fields
        for file in files:
            file.unlink()

    def _file(self, bucket: int, field: int) -> Path:
        return self._folder / f"{bucket}.{field}"


def _bucket_boundaries(counts: Array, size: int) -> list[int]:
    """The first row of each bucket, and then the number of rows."""
    indptr = offsets(counts)
    boundaries = [0]
    while boundaries[-1] < len(counts):
        start = boundaries[-1]
        stop = int(indptr.searchsorted(indptr[start] + size, "right")) - 1
        boundaries.append(max(stop, start + 1))
    return boundaries
