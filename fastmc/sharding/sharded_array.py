"""An array whose rows stay on a cluster's workers."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastmc._typing import Array
from fastmc.sharding.partition import Partition
from fastmc.sharding.shard_group import Kept

View = Callable[[Array], Array]

_EVERY_ROW = slice(None)


class ShardedArray(NDArrayOperatorsMixin):
    """It stands in for a NumPy array in all that treats each row by itself: arithmetic, and columns.

    Each shard then does the same to its own rows. All else is an error, so that no rows are fetched by mistake.
    """

    def __init__(self, partition: Partition, kept: Kept, no_rows: Array, views: tuple[View, ...] = ()) -> None:
        self.partition = partition
        self._kept = kept
        self._no_rows = no_rows  # an operation on this array shows the shape and the type of its result
        # A shard keeps only whole arrays. Views would no longer share their memory if Dask moved the shard.
        self._views = views

    @classmethod
    def of(cls, array: "Array | ShardedArray", partition: Partition) -> Array:
        """Send each shard its rows, unless it has them."""
        if len(array) != partition.n_rows or (isinstance(array, ShardedArray) and array.partition is not partition):
            raise ValueError("This array has other rows than the shards.")
        if isinstance(array, ShardedArray):
            return cast(Array, array)
        calls = [partial(np.asarray, np.ascontiguousarray(array[span])) for span in partition.spans]
        return cast(Array, cls(partition, partition.group.keep(*calls), array[:0].copy()))

    def __len__(self) -> int:
        return self.partition.n_rows

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._no_rows.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._no_rows.dtype

    def __getitem__(self, index: tuple[Any, ...]) -> "ShardedArray":
        _check_every_row(index)
        if any(isinstance(part, np.ndarray | list) for part in index):
            raise TypeError("A view of a sharded array takes only numbers and slices.")
        return self._view(operator.itemgetter(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        """`index` may also be a sharded mask of rows."""
        if not isinstance(index, ShardedArray):
            _check_every_row(index)
        self._no_rows[_without_rows(index)] = _without_rows(value)
        self.partition.group.send(partial(operator.setitem, self, index, value))

    def reshape(self, *shape: int) -> "ShardedArray":
        """The first dimension stays the rows."""
        one_row = np.empty((1, *self.shape[1:])).reshape(1, *shape[1:])
        return self._view(operator.methodcaller("reshape", -1, *one_row.shape[1:]))

    def astype(self, dtype: Any) -> "ShardedArray":
        return self.computed(np.array, self, dtype=dtype, order="C")

    def copy(self) -> "ShardedArray":
        return self.astype(self.dtype)

    def computed(self, function: Callable[..., Array], *arguments: Any, **options: Any) -> "ShardedArray":
        """The new array that `function` makes from each shard's rows."""
        no_rows = function(*map(_without_rows, arguments), **options)
        return ShardedArray(
            self.partition, self.partition.group.keep(partial(function, *arguments, **options)), no_rows
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        if "out" not in options:
            return self.computed(ufunc, *inputs, **options)
        (out,) = options.pop("out")
        if not isinstance(out, ShardedArray):
            return NotImplemented
        ufunc(*map(_without_rows, inputs), out=out._no_rows, **options)
        self.partition.group.send(partial(ufunc, *inputs, out=out, **options))
        return out

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("These rows are on a cluster's workers. Fetch them first.")

    def __reduce__(self) -> Any:
        """On a worker, it becomes that shard's rows."""
        return _viewed, (self._kept, self._views)

    def _view(self, view: View) -> "ShardedArray":
        return ShardedArray(self.partition, self._kept, view(self._no_rows), (*self._views, view))


def _check_every_row(index: Any) -> None:
    first = index[0] if isinstance(index, tuple) else index
    if first is not Ellipsis and not (isinstance(first, slice) and first == _EVERY_ROW):
        raise TypeError("An index of a sharded array must take every row.")


def _without_rows(value: Any) -> Any:
    return value._no_rows if isinstance(value, ShardedArray) else value


def _viewed(array: Array, views: tuple[View, ...]) -> Array:
    for view in views:
        array = view(array)
    return array
