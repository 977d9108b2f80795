"""Tables whose rows are not in memory yet: Arrow datasets and streams, and Polars LazyFrames."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
import pyarrow.dataset
from narwhals.dependencies import is_polars_lazyframe

from fastmc.data.arrow_types import integers_or_text, with_usual_type
from fastmc.errors import InputError

LONG_INTEGERS = nw.Int128, nw.UInt128  # neither Arrow nor NumPy has them
HEAD_ROWS = 1000  # enough to show what a column holds


def is_stream(data: Any) -> bool:
    """Frames and series offer Arrow's stream interface too, but their rows are in memory."""
    if isinstance(data, pyarrow.dataset.Dataset | pyarrow.dataset.Scanner) or is_polars_lazyframe(data):
        return True
    if not hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "__array__"):
        return isinstance(data, pa.RecordBatch)
    return not isinstance(nw.from_native(data, pass_through=True), nw.DataFrame)


def in_memory(data: Any) -> Any:
    """A stream as a frame. Anything else is returned as it is."""
    if is_polars_lazyframe(data):
        return data.collect()
    return BatchStream(data).read_all() if is_stream(data) else data


class BatchStream:
    """The batches of anything that `is_stream`, in order.

    Only a dataset or a LazyFrame can be read twice. Of another stream, the first batch can.
    """

    def __init__(self, data: Any) -> None:
        if isinstance(data, pyarrow.dataset.Scanner):
            data = data.to_reader()
        elif not isinstance(data, pyarrow.dataset.Dataset) and not is_polars_lazyframe(data):
            with _naming_errors():
                data = pa.RecordBatchReader.from_stream(data)
        self._data = data
        self.names: list[str] = data.collect_schema().names() if is_polars_lazyframe(data) else data.schema.names

    def read_all(self) -> Any:
        with _naming_errors():
            return self._data.to_table() if isinstance(self._data, pyarrow.dataset.Dataset) else self._data.read_all()

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        """Record batches of these columns, in the usual types."""
        with _naming_errors():
            for batch in self._given_batches(list(names)):
                yield pa.record_batch(list(map(with_usual_type, batch.columns)), names=list(names))

    def _given_batches(self, names: list[str]) -> Iterator[Any]:
        if isinstance(self._data, pyarrow.dataset.Dataset):
            # On its own threads, Arrow reads far ahead, which takes memory for each row that waits.
            yield from self._data.to_batches(columns=names, batch_readahead=1, fragment_readahead=1, use_threads=False)
        elif is_polars_lazyframe(self._data):
            for frame in self._data.select(names).collect_batches():
                yield from pa.table(list(map(_polars_to_arrow, frame)), names=names).to_batches()
        else:
            for batch in itertools.chain(self._head, self._data):
                yield batch.select(names)

    @cached_property
    def _head(self) -> list[Any]:
        """The first rows of a reader as one batch, if it has any."""
        batches = []
        n_rows = 0
        for batch in self._data:
            batches.append(batch)
            n_rows += len(batch)
            if n_rows >= HEAD_ROWS:
                break
        return list(pa.Table.from_batches(batches, self._data.schema).combine_chunks().to_batches())


def _polars_to_arrow(series: Any) -> Any:
    if nw.from_native(series, series_only=True).dtype in LONG_INTEGERS:
        return integers_or_text(series.cast(str).to_arrow())
    return series.to_arrow()


@contextlib.contextmanager
def _naming_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The table cannot be read: {error}") from error
