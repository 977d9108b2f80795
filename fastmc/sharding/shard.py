"""What one worker keeps during a job, and the tasks that change it or ask it something.

Each step is a Dask task that takes the shard from the step before. If a worker dies, Dask runs the steps of its
shard again on another, and the other shards only wait.

Dask expects a task to leave its input alone, but a copy of the shard for each step would cost more than the step.
So a step works in place. That is safe because a shard is never copied during a step, and skips the steps that it
has already taken.
"""

import threading
from typing import Any

from fastmc._typing import Array
from fastmc.runtime.workers import Workers
from fastmc.sharding.parcels import packed, unpacked

# In a parcel, these names stand for a shard's threads and for its values. The name of one value is its number.
THREADS_NAME = "threads"
VALUES_NAME = "values"

Pieces = list[Array]  # of a parcel that holds a function and its arguments


class Shard:
    """Numbered values: some rows of arrays and of tables."""

    def __init__(self, n_steps: int, values: Array | None = None, failure: BaseException | None = None) -> None:
        self._n_steps = n_steps
        self._failure = failure  # a step that has failed is half done, and must not run again
        self._values: dict[int, Any] = {} if values is None else unpacked([values])
        self._lock = threading.Lock()

    def advance(self, step: int, calls: list[Pieces]) -> "Shard":
        """Make the calls of this step, unless that has been done."""
        with self._lock:
            if self._failure is not None:
                raise self._failure
            if step > self._n_steps:
                try:
                    self._run(calls)
                except BaseException as error:
                    self._failure = error
                    raise
                self._n_steps = step
        return self

    def receive(self, step: int, number: int, value: Any) -> "Shard":
        """A step that only keeps a value."""
        with self._lock:
            if step > self._n_steps:
                self._values[number] = value
                self._n_steps = step
        return self

    def answer(self, question: Pieces) -> Any:
        """The result of a call that changes nothing."""
        with self._lock:
            return self._run([question])

    def _run(self, calls: list[Pieces]) -> Any:
        from distributed import get_worker

        with Workers(get_worker().state.nthreads) as workers:
            specials = {THREADS_NAME: workers, VALUES_NAME: self._values}

            def look_up(name: str | int) -> Any:
                return specials[name] if isinstance(name, str) else self._values[name]

            result = None
            for call in calls:
                result = unpacked(call, look_up)()
            return result

    def __reduce__(self) -> Any:
        """Dask moves a shard when its worker retires, and writes it to disk when memory runs low."""
        with self._lock:
            return Shard, (self._n_steps, packed(self._values), self._failure)

    def __sizeof__(self) -> int:
        """By this, Dask decides what to move or spill. It counts a shard twice: as a step's input and as its result."""
        return sum(getattr(value, "nbytes", 0) for value in list(self._values.values())) // 2
