"""Recognises input that a store holds already, so that a job that is run again counts no click twice.

An input leaves a receipt with two digests. One is of its content and its place: it counts only until the next
append, because a later day may bring the same ratings again on purpose. The other lasts. For many clicks it is of
the content alone, since no two days are alike. For other files it also covers the time at which they were written.
"""

import hashlib
import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastmc.data.array_ops import checksums
from fastmc.data.ratings import Ratings
from fastmc.io.readers.input_paths import Part
from fastmc.io.store.versions import Receipts
from fastmc.runtime.locations import as_place, resolved

# Smaller inputs may be alike by chance, as in a quiet shop's log without times.
_LEAST_UNIQUE_BYTES = 8192
_LEAST_UNIQUE_PAIRS = 100
_READ_BYTES = 1 << 20


class Receipt(NamedTuple):
    latest: str
    lasting: str | None

    def is_among(self, receipts: Receipts) -> bool:
        return self.latest in receipts.latest or self.lasting in receipts.lasting


def with_inputs(receipts: Receipts, inputs: Iterable[Receipt]) -> Receipts:
    """The receipts after an append of these inputs."""
    inputs = list(inputs)
    lasting = {receipt.lasting for receipt in inputs if receipt.lasting is not None}
    return Receipts(receipts.lasting | lasting, frozenset(receipt.latest for receipt in inputs))


def can_be_read_twice(part: Part) -> bool:
    """A pipe cannot."""
    return part.name != "-" and as_place(part.name).is_file()


def receipt_of_file(part: Part, is_implicit: bool) -> Receipt:
    file = resolved(part.name)
    status = file.stat()
    digest = hashlib.sha256(repr(sorted(part.keys.items())).encode())  # a partition's keys are columns too
    with file.open("rb") as stream:
        while block := stream.read(_READ_BYTES):
            digest.update(block)
    content = _digest(digest.digest())
    if is_implicit and status.st_size >= _LEAST_UNIQUE_BYTES:
        return Receipt(content, content)
    placed = _digest(content.encode(), os.fsencode(str(file)))
    return Receipt(placed, _digest(f"{placed} {status.st_mtime}".encode()))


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


def _digest(*pieces: bytes) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:32]
