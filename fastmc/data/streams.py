"""Tables whose rows are not in memory yet: Arrow datasets and streams, and Polars LazyFrames."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow as pa
import pyarrow.dataset
from narwhals.dependencies import is_polars_lazyframe

from fastmc.errors import InputError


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
    """The batches of anything that `is_stream`, in order. Only a dataset or a LazyFrame can be read twice."""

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
        """Record batches of these columns."""
        with _naming_errors():
            if isinstance(self._data, pyarrow.dataset.Dataset):
                # Reading ahead would take memory for each row that waits.
                yield from self._data.to_batches(columns=list(names), batch_readahead=1, fragment_readahead=1)
            elif is_polars_lazyframe(self._data):
                for frame in self._data.select(names).collect_batches():
                    yield from frame.to_arrow().to_batches()
            else:
                for batch in self._data:
                    yield batch.select(names)


@contextlib.contextmanager
def _naming_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(f"The table cannot be read: {error}") from error
