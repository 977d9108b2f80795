"""Code that works alike on arrays in this process and on sharded ones.

An array with an entry for each row of a table lies where that table's rows are. Here, `like` names that place: a
table, another such array, or just a number of rows.
"""

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros
from fastmc.runtime.workers import spans
from fastmc.sharding.partition import Partition, rows_of_each
from fastmc.sharding.sharded_array import ShardedArray
from fastmc.sharding.sharded_rows import ShardedRows

Like = Array | ReadableRows | int
Value = TypeVar("Value", bound=Array | ReadableRows)
Arguments = ParamSpec("Arguments")

_SHORTEST_ROW = np.float32(1e-15)  # the squares of a shorter row underflow
_ROWS_IN_CACHE = 256


def partition_of(value: object) -> Partition | None:
    """None for what lies in this process."""
    return getattr(value, "partition", None) if not isinstance(value, np.ndarray) else None


def is_sharded(value: object) -> bool:
    return partition_of(value) is not None


def empty_rows(like: Like, *row_shape: int) -> Array:
    """A new float32 array."""
    return _new_rows(aligned_empty, like, row_shape)


def zero_rows(like: Like, *row_shape: int) -> Array:
    return _new_rows(aligned_zeros, like, row_shape)


def copied_rows(array: Array) -> Array:
    """A contiguous float32 copy, in the same place."""
    return cast(Array, array.computed(aligned_copy, array)) if isinstance(array, ShardedArray) else aligned_copy(array)


def row_counts(rows: ReadableRows) -> Array:
    """`rows.counts`, beside the rows."""
    return cast(Array, rows.row_counts()) if isinstance(rows, ShardedRows) else rows.counts


def beside(like: Like, value: Value) -> Value:
    """The array or the table in that place. It is sent there if need be."""
    partition = partition_of(like)
    if partition is None or partition_of(value) is partition:
        return value
    if isinstance(value, np.ndarray):
        return cast(Value, ShardedArray.of(value, partition))
    return cast(Value, ShardedRows.of(cast(ReadableRows, value), partition))


def fetched(array: Array) -> Array:
    """The array in this process. One that is here already is not copied."""
    if not is_sharded(array):
        return array
    out = aligned_empty(*array.shape) if array.dtype == np.float32 else np.empty(array.shape, array.dtype)
    fetch_into([array], [out])
    return out


def fetch_into(sharded: Sequence[Array], targets: Sequence[Array]) -> None:
    partition = partition_of(sharded[0])
    assert partition is not None

    def write(rows: slice, parts: list[Array]) -> None:
        for target, part in zip(targets, parts, strict=True):
            target[rows] = part

    partition.copy_out(partial(rows_of_each, sharded), write, sum(target.nbytes for target in targets))


def fetched_vectors(vectors: Array) -> Array:
    """Like `fetched`, with half the traffic. Each entry is rounded, by at most 2⁻¹⁶ of its row's length."""
    partition = partition_of(vectors)
    if partition is None:
        return vectors
    out = aligned_empty(*vectors.shape)

    def write(rows: slice, rounded: tuple[Array, Array]) -> None:
        np.multiply(*rounded, out=out[rows])

    partition.copy_out(partial(_as_multiples, vectors), write, out.nbytes // 2)
    return out


def _as_multiples(vectors: Array, rows: slice) -> tuple[Array, Array]:
    """These rows as 16-bit multiples of a unit, and each row's unit."""
    vectors = vectors[rows]
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    units = np.maximum(lengths, _SHORTEST_ROW) / np.float32(np.iinfo(np.int16).max)
    multiples = np.empty(vectors.shape, np.int16)
    for span in spans(len(vectors), _ROWS_IN_CACHE):
        multiples[span] = np.rint(vectors[span] / units[span])
    return multiples, units


def fetched_rows(rows: Array, *arrays: Array) -> list[Array]:
    """These rows of each array, in this process."""
    partition = partition_of(arrays[0])
    return rows_of_each(arrays, rows) if partition is None else partition.fetch(partial(rows_of_each, arrays), rows)


def on_shards(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """If the first argument is sharded, each shard runs the function on its own rows, with its worker's threads.

    All arguments that have an entry for each row must then be sharded. The others are copied, and only read.
    """

    @functools.wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        partition = partition_of(arguments[0])
        if partition is None:
            function(*arguments, **options)
        else:
            partition.group.send(partial(run, *arguments, **options))

    return run


def summed_over_shards(function: Callable[Arguments, Array]) -> Callable[Arguments, Array]:
    """Like `on_shards`, for a function that returns a small sum over its rows."""

    @functools.wraps(function)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Array:
        partition = partition_of(arguments[0])
        if partition is None:
            return function(*arguments, **options)
        kept = partition.group.keep(partial(run, *arguments, **options))  # the function may also change its arrays
        return partition.group.total(partial(np.asarray, kept))

    return run


def _new_rows(allocate: Callable[..., Array], like: Any, row_shape: tuple[int, ...]) -> Array:
    partition = partition_of(like)
    if partition is None:
        n_rows = like if isinstance(like, int) else len(like) if isinstance(like, np.ndarray) else like.n_rows
        return allocate(n_rows, *row_shape)
    calls = [partial(allocate, span.stop - span.start, *row_shape) for span in partition.spans]
    return cast(Array, ShardedArray(partition, partition.group.keep(*calls), allocate(0, *row_shape)))
