"""Recognises input that a store holds already, so that a job that is run again counts no click twice.

An input leaves a receipt with two digests. One is of its content and its place: it counts only until the next
append, because a later day may bring the same ratings again on purpose. The other lasts. For many clicks, or clicks
with times, it is of the content alone, since no two days are alike. For other files it also covers the time at which
they were written.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastmc.data.array_ops import checksums
from fastmc.data.cells import RatingCells
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError
from fastmc.io.readers.folders import is_parquet_name
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.input_paths import STANDARD_INPUT, Part, are_paths, named_store, table_parts
from fastmc.io.store.versions import Receipts
from fastmc.runtime.locations import Place, as_place, resolved
from fastmc.runtime.workers import Workers, spans

# Smaller inputs may be alike by chance, as in a quiet shop's log without times.
_LEAST_UNIQUE_BYTES = 8192
_LEAST_UNIQUE_PAIRS = 100
_READ_BYTES = 1 << 20


class Receipt(NamedTuple):
    latest: str
    lasting: str | None
    size: int | None = None  # of a file that may grow

    def is_among(self, receipts: Receipts) -> bool:
        return self.latest in receipts.latest or self.lasting in receipts.lasting


@dataclass(frozen=True)
class HashedFile:
    """A file, or its first `size` bytes."""

    part: Part
    place: Place
    modified: float
    size: int
    content: str

    @classmethod
    def of(cls, part: Part) -> "HashedFile":
        place = resolved(part.name)
        status = place.stat()
        (content,) = _digests_of_beginnings(part, place, [status.st_size])
        return cls(part, place, status.st_mtime, status.st_size, content)

    @property
    def may_grow(self) -> bool:
        return self.size > 0 and not is_parquet_name(self.part.name)

    def receipt(self, stored: RatingCells) -> Receipt:
        size = self.size if self.may_grow else None
        if stored.is_implicit and (stored.has_times or self.size >= _LEAST_UNIQUE_BYTES):
            return Receipt(self.content, self.content, size)
        placed = _digest(self.content.encode(), os.fsencode(str(self.place)))
        return Receipt(placed, _digest(f"{placed} {self.modified}".encode()), size)

    def new_rows(self, stored: RatingCells, receipts: Receipts, encoding: str) -> Part:
        """The file without any beginning that the store holds, as it does of a log that has grown."""
        n_known_bytes = self._n_known_bytes(stored, receipts)
        if not n_known_bytes:
            return self.part
        if InputFile.from_name(self.part.name, encoding).can_resume_at(n_known_bytes):
            return replace(self.part, n_skipped_bytes=n_known_bytes)
        # A rating that is read again only replaces itself, and a short beginning may be a header without rows.
        if not stored.is_implicit or n_known_bytes < _LEAST_UNIQUE_BYTES:
            return self.part
        raise InputError(
            f"{self.part.name} has grown, and the store holds the clicks in its first {n_known_bytes:,} bytes. "
            "Only uncompressed UTF-8 text that has gained whole lines can be continued. Put the new clicks in a file "
            "of their own, and name only that."
        )

    def check_unchanged(self) -> None:
        """Otherwise the receipt would not be of what was read."""
        status = self.place.stat()
        if (status.st_size, status.st_mtime) != (self.size, self.modified):
            raise InputError(
                f"{self.part.name} has changed while it was read. Run the job again when nothing writes to it."
            )

    def _n_known_bytes(self, stored: RatingCells, receipts: Receipts) -> int:
        sizes = sorted(size for size in receipts.sizes if size < self.size and self.may_grow)
        if not sizes:
            return 0
        contents = _digests_of_beginnings(self.part, self.place, sizes)
        beginnings = [replace(self, size=size, content=content) for size, content in zip(sizes, contents, strict=True)]
        return max((start.size for start in beginnings if start.receipt(stored).is_among(receipts)), default=0)


def hashed_files(source: Any, workers: Workers) -> list[HashedFile]:
    """The files of the source. There are none unless it is all files, since a pipe cannot be read twice."""
    parts = table_parts(source) if are_paths(source) and not named_store(source) else []
    if not all(part.name != STANDARD_INPUT and as_place(part.name).is_file() for part in parts):
        return []
    return workers.map(HashedFile.of, parts)


def with_inputs(receipts: Receipts, inputs: Iterable[Receipt]) -> Receipts:
    """The receipts after an append of these inputs."""
    inputs = list(inputs)
    lasting = {receipt.lasting for receipt in inputs if receipt.lasting is not None}
    sizes = {receipt.size for receipt in inputs if receipt.size is not None}
    return Receipts(receipts.lasting | lasting, frozenset(receipt.latest for receipt in inputs), receipts.sizes | sizes)


def receipt_of_ratings(ratings: Ratings) -> Receipt:
    """For input that is no file. The ratings lie in a plain store."""
    rows = ratings.by_user
    arrays = [ratings.values.astype(np.float64), rows.indptr, *rows.checksums()]
    if (times := ratings.cells.times) is not None:
        arrays.append(checksums(times))
    ids = (str(side.ids.tolist()).encode() for side in (ratings.users, ratings.items))
    content = _digest(*ids, *(array.tobytes() for array in arrays))
    is_unique = ratings.is_implicit and (ratings.cells.has_times or len(ratings) >= _LEAST_UNIQUE_PAIRS)
    return Receipt(content, content if is_unique else None)


def _digests_of_beginnings(part: Part, place: Place, sizes: list[int]) -> Iterator[str]:
    """For each of the ascending sizes, a digest of so many bytes of the file."""
    digest = hashlib.sha256(repr(sorted(part.keys.items())).encode())  # a partition's keys are columns too
    with place.open("rb") as stream:
        for start, stop in zip([0, *sizes], sizes, strict=False):
            for span in spans(stop - start, _READ_BYTES):
                digest.update(stream.read(span.stop - span.start))
            yield _digest(digest.digest())


def _digest(*pieces: bytes) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:32]
