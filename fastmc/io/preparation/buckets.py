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
        """No row will get more cells than its count."""
        folder.mkdir()
        indptr, cuts = offsets(counts), [0]
        while (start := cuts[-1]) < len(counts):
            cuts.append(max(start + 1, int(indptr.searchsorted(indptr[start] + size, "right")) - 1))
        self.ranges = [slice(start, stop) for start, stop in itertools.pairwise(cuts)]
        self._bucket_of = np.repeat(np.arange(len(self.ranges), dtype=np.uint32), np.diff(cuts))
        self._folder, self._size, self._workers = folder, size, workers
        self._filled = np.zeros(len(self.ranges), np.int64)
        self._types: list[np.dtype] = []

    def add(self, fields: Sequence[Array]) -> None:
        """Some cells: first their rows, and then whatever else goes with them."""
        keys, size = recoded(fields[0], self._bucket_of), len(fields[0])
        places, nothing = np.arange(size, dtype=np.uint32), np.zeros(size, np.uint8)
        grouped = SparseRows.from_cells(keys, places, nothing, (len(self.ranges), size), self._workers)

        def write(bucket: int) -> None:
            its = grouped.columns[grouped.indptr[bucket] : grouped.indptr[bucket + 1]].astype(np.intp)
            for at, field in enumerate(fields):
                append_to(self._file(bucket, at), field.take(its))

        self._workers.map(write, np.flatnonzero(grouped.counts).tolist())
        self._filled += grouped.counts
        self._types = [field.dtype for field in fields]

    def drain(self, bucket: int) -> Iterator[list[Array]]:
        """A bucket's fields, at most `size` cells at a time, with the rows counted from its first. It is gone then."""
        files = [self._file(bucket, at) for at in range(len(self._types))]
        for span in spans(int(self._filled[bucket]), self._size):
            fields = [
                np.fromfile(file, dtype, span.stop - span.start, offset=span.start * dtype.itemsize)
                for file, dtype in zip(files, self._types, strict=True)
            ]
            fields[0] -= np.uint32(self.ranges[bucket].start)
            yield fields
        for file in files:
            file.unlink()

    def _file(self, bucket: int, field: int) -> Path:
        return self._folder / f"{bucket}.{field}"
