"""Random edits of an archive's arrays and document. Each returns what it did, in words."""

import json
import math
import zipfile

import numpy as np

_FLOATS = [0, -1, 0.5, 1, 2, 17, -40, 900, 1e6, -1e9, 1e19, 3e38, 1e150, -1e308, 1e-7, 1e-30, 1e-44, 1e-320]
_FLOATS += [math.nan, math.inf, -math.inf, 9000, -9000, 2e-6, 1e-11]  # the last four are just within the ranges
_INTEGERS = [0, 1, 2, -1, -5, 16, 17, 255, 10**6, 2**31, 2**32 - 1, 2**40, 2**62, 2**63 - 1, -(2**63)]
_TYPES = ["f2", "f4", "f8", "i1", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "U3", "S2", "M8[s]", ">f4", ">i8"]
_WORDS = [
    "",
    " ",
    "x",
    "7",
    "map",
    "variational",
    "CDMC",
    "GS1MC",
    "choice",
    "ssc",
    "mean",
    "ns",
    "<u2",
    "\0",
    "\ud800",
]
_ENTRIES = [None, True, False, [], {}, [[]], [None], [0, 0], ["x", "x"], [1, "x"], [[1, 2], [3, 4]], {"x": 1}, 10**400]
_ENTRIES += [*_FLOATS, *_INTEGERS, *_WORDS]

_RESHAPES = {
    "without its last row": lambda array: array[:-1],
    "without its last column": lambda array: array[..., :-1],
    "with its last row twice": lambda array: np.concatenate([array, array[-1:]]),
    "twice as wide": lambda array: np.concatenate([array, array], axis=-1),
    "empty": lambda array: array[:0],
    "flat": np.ravel,
    "with one more axis": lambda array: array[..., None],
    "transposed": np.transpose,
    "a scalar": lambda array: np.asarray(array.flat[0]),
    "reversed": lambda array: array[::-1],
    "in Fortran order": np.asfortranarray,
}


def pick(random, options):
    options = list(options)
    return options[random.integers(len(options))]


def write_unchecked(path, document, arrays):
    """As `write_archive`, which would refuse NaN and give each array an axis and C order."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("fastmc.json", json.dumps(document))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array)


def edit_archive(random, document, arrays):
    """One edit, in place."""
    if random.random() < 0.4 or not arrays:
        return _edit_document(random, document)
    name = pick(random, arrays)
    if random.random() < 0.02:
        del arrays[name]
        return f"{name} deleted"
    arrays[name], edit = edited_array(random, arrays[name])
    return f"{name} {edit}"


def edited_array(random, array):
    draw = random.random()
    with np.errstate(all="ignore"):
        if draw < 0.08:
            reshape = pick(random, _RESHAPES)
            return _RESHAPES[reshape](array), reshape
        if draw < 0.14 or not array.size:
            dtype = pick(random, _TYPES)
            return array.astype(dtype), f"as {dtype}"
        return _with_other_values(random, array.copy())


def _with_other_values(random, array):
    cell = tuple(int(random.integers(size)) for size in array.shape)
    place = pick(random, [cell, cell, cell, cell[:1], (..., cell[-1]), (...,)])
    how = pick(random, ["set", "set", "set", "moved", "negated", "copied", "swapped"])
    if how == "set":
        value = pick(random, _FLOATS if array.dtype.kind == "f" else _INTEGERS)
        array[place] = np.array(value).astype(array.dtype)
        how = f"set to {value}"
    elif how == "moved":
        array[place] = np.asarray(array[place] + 1)
    elif how == "negated":
        array[place] = np.asarray(-1 * array[place].astype(float))
    else:
        place = cell[0]
        above = place - 1
        array[[place, above]] = array[[above, place if how == "swapped" else above]]
    return array, f"{how} at {place}"


def _edit_document(random, document):
    container, key = pick(random, _entries(random, document))
    old = container[key]
    draw = random.random()
    if draw < 0.08:
        del container[key]
        return f"entry {key!r} deleted"
    container[key] = pick(random, _similar_entries(old) if draw < 0.55 else _ENTRIES)
    return f"entry {key!r}: {ascii(old)[:40]} became {ascii(container[key])[:40]}"


def _entries(random, container):
    """Each entry's container and key. One entry stands for a whole list, so that the ids do not take most edits."""
    for key in container if isinstance(container, dict) else [pick(random, range(len(container)))]:
        yield container, key
        if isinstance(container[key], dict | list) and container[key]:
            yield from _entries(random, container[key])


def _similar_entries(entry):
    """Entries of the same type, which a check of types alone lets through."""
    if isinstance(entry, bool):
        return [not entry]
    if isinstance(entry, int):
        return [entry + 1, entry - 1, *_INTEGERS]
    if isinstance(entry, float):
        return [-entry, entry + 1, entry / 2, *map(float, _FLOATS)]
    if isinstance(entry, list):
        return [entry[::-1], entry[1:], entry * 2, entry[:1] * len(entry), entry[1:2] + entry[1:]]
    if isinstance(entry, dict):
        return [dict(reversed(entry.items())), entry | {"x": 1}, {f"{key}x": value for key, value in entry.items()}]
    return _WORDS if isinstance(entry, str) else _ENTRIES
