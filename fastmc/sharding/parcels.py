"""Values as bytes, for another machine. Their arrays arrive aligned, as the kernels need them."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import CACHE_LINE, aligned_empty

# A parcel is an array of bytes. It has these parts, and each starts on a cache line: the number of sections, their
# sizes, and the sections. The first section is the pickle, and the others are the contents of its arrays.
_NUMBER = np.dtype("<i8")


def packed(value: Any, name_of: Callable[[Any], Any] | None = None) -> Array:
    """A copy of `value` as it is now. An object for which `name_of` gives a name is sent as that name."""
    import cloudpickle

    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    pickler = cloudpickle.Pickler(stream, protocol=5, buffer_callback=buffers.append)
    if name_of is not None:
        pickler.persistent_id = name_of
    pickler.dump(value)

    sections = [np.frombuffer(buffer, np.uint8) for buffer in (stream.getbuffer(), *(each.raw() for each in buffers))]
    sizes = np.array([len(section) for section in sections], _NUMBER)
    parts = [np.array([len(sections)], _NUMBER).view(np.uint8), sizes.view(np.uint8), *sections]
    padding = np.zeros(CACHE_LINE, np.uint8)
    return np.concatenate([piece for part in parts for piece in (part, padding[: -len(part) % CACHE_LINE])])


def unpacked(pieces: Sequence[Array], look_up: Callable[[Any], Any] | None = None) -> Any:
    """The value of a parcel that may have been cut into pieces. `look_up` turns names back into objects."""
    n_bytes = sum(len(piece) for piece in pieces)
    rest = aligned_empty(n_bytes // np.dtype(np.float32).itemsize).view(np.uint8)
    np.concatenate(pieces, out=rest)

    def next_part(size: int) -> Array:
        nonlocal rest
        part = rest[:size]
        rest = rest[size + -size % CACHE_LINE :]
        return part

    n_sections = int(next_part(_NUMBER.itemsize).view(_NUMBER)[0])
    sizes = next_part(n_sections * _NUMBER.itemsize).view(_NUMBER)
    pickled, *buffers = (next_part(size) for size in sizes)
    unpickler = pickle.Unpickler(io.BytesIO(pickled.data), buffers=buffers)
    if look_up is not None:
        unpickler.persistent_load = look_up  # type: ignore[method-assign]
    return unpickler.load()
