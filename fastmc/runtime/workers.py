"""Blocks of work on threads, with results that do not depend on how many there are."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, Protocol, TypeVar

import joblib
import numpy as np
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.errors import InputError, shown
from fastmc.runtime.blas import single_threaded_blas

Task = TypeVar("Task")
Result = TypeVar("Result")

PIECE = 1 << 18  # cells in one call of a streaming kernel: its buffers stay in cache
_LEAST_BLOCK = 40_000  # less work than this, in ratings, does not pay for a hand-over
_LARGEST_BLOCK = 1_000_000  # at the highest rank, still well under a second: Ctrl-C waits for a block
_BLOCKS = 64
_LIGHT = 6  # times less work than a half-sweep
_ROW_COST = 10  # a row's solve, in ratings
_DEFAULT_JOBS = ContextVar("default_jobs", default=-1)


class Rows(Protocol):
    """Sparse rows, as far as the workers know them."""

    @property
    def blocks(self) -> list[slice]: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def n_cells(self) -> int: ...

    def part(self, block: slice) -> "Rows": ...

    def opener(self) -> "Callable[[], Rows] | None": ...


class Pass(NamedTuple):
    """One pass over the ratings, a block of rows at a time: `task(part, *given, *updated, *filled, *shared)`.

    The arrays of the first three groups have an entry for each row, and the task gets its block's. The groups say
    what has to travel, should the task run on another machine.
    """

    task: Callable[..., Any]
    given: tuple[Array, ...] = ()
    updated: tuple[Array, ...] = ()
    filled: tuple[Array, ...] = ()  # their old values do not travel: a task adds to zeros, or overwrites
    shared: tuple[Any, ...] = ()
    is_light: bool = False  # it only fills rows, and so quickly that small blocks may run as one

    def run(self, part: Rows, block: slice) -> Any:
        return self.task(part, *(array[block] for array in (*self.given, *self.updated, *self.filled)), *self.shared)


class Workers:
    """Runs tasks on `n_jobs` threads, the caller's among them. Use it in a `with` block.

    None and -1 mean every core; -2 means all but one, as in scikit-learn.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0):
            raise InputError(f"n_jobs must be a number of threads, or -1 for every core, not {shown(n_jobs)}.")
        wanted = _DEFAULT_JOBS.get() if n_jobs is None else int(n_jobs)
        self.n_jobs = n_jobs
        self.count = min(wanted, _BLOCKS) if wanted > 0 else max(1, _cores() + 1 + wanted)
        self.is_cancelled, self._resources = False, ExitStack()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        self._resources.enter_context(single_threaded_blas())
        return self

    def __exit__(self, *_: object) -> None:
        self.is_cancelled = True
        self._resources.close()

    @functools.cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return self._resources.enter_context(ThreadPoolExecutor(self.count, thread_name_prefix="fastmc"))

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The results of `function` on each task, in the order of the tasks."""
        if self.count == 1 or len(tasks) <= 1:
            return [function(task) for task in tasks]
        results: dict[int, Result] = {}
        tickets = itertools.count()

        def drain() -> None:
            while (ticket := next(tickets)) < len(tasks) and not self.is_cancelled:
                try:
                    results[ticket] = function(tasks[ticket])
                except BaseException as error:
                    self._failure, self.is_cancelled = self._failure or error, True
                    raise

        helpers = [self._pool.submit(drain) for _ in range(min(self.count, len(tasks)) - 1)]
        drain()
        for helper in helpers:
            helper.result()
        if self._failure is not None:  # of a call beside this one, within an outer call
            raise self._failure
        return [results[ticket] for ticket in range(len(tasks))]

    def over(self, rows: Rows, work: Pass) -> list[Any]:
        """The results of a pass for each block of `rows`, in their order."""
        blocks = rows.blocks
        if work.is_light and blocks:
            work_a_block = (rows.n_cells + rows.n_rows) // len(blocks)
            runs = spans(len(blocks), max(1, _LIGHT * _LEAST_BLOCK // work_a_block))
            blocks = [slice(blocks[run.start].start, blocks[run.stop - 1].stop) for run in runs]
        return self.map(lambda block: work.run(rows.part(block), block), blocks)

    def map_anywhere(self, function: Callable[[Task, Any], Result], tasks: Sequence[Task], shared: Any) -> list[Result]:
        """As `map`, for tasks that could run on another machine, where `shared` would go just once."""
        return self.map(lambda task: function(task, shared), tasks)

    def thread_spans(self, size: int) -> list[slice]:
        """`size` cells in one stretch a thread, for work whose result does not depend on the cuts."""
        count = max(1, min(self.count, size // PIECE))
        return [slice(size * lane // count, size * (lane + 1) // count) for lane in range(count)]

    def pieces(self, lane: slice) -> Iterator[slice]:
        """A lane in short pieces, between which an interrupted job stops."""
        for start in range(lane.start, lane.stop, PIECE):
            if self.is_cancelled:  # the thread that failed raises
                return
            yield slice(start, min(start + PIECE, lane.stop))


@contextmanager
def default_jobs(n_jobs: int | None) -> Iterator[None]:
    """Within the block, `n_jobs=None` stands for this number, also in steps that take no `n_jobs`."""
    token = _DEFAULT_JOBS.set(Workers(n_jobs).count)
    try:
        yield
    finally:
        _DEFAULT_JOBS.reset(token)


def spans(size: int, length: int = PIECE) -> list[slice]:
    """range(size) in slices of at most `length`."""
    if 0 < size <= length:
        return [slice(0, size)]
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]


def row_blocks(indptr: Array) -> list[slice]:
    """Sparse rows in blocks of about equal work. The cuts depend on the rows alone."""
    n_rows = len(indptr) - 1
    total = int(indptr[-1]) + _ROW_COST * n_rows
    if total < 2 * _LEAST_BLOCK:
        return spans(n_rows, total + 1)
    even = 2 ** ((total // _LEAST_BLOCK).bit_length() - 1)  # a power of two shares out evenly
    count = max(min(_BLOCKS, even), -(-total // _LARGEST_BLOCK))
    work = indptr + _ROW_COST * np.arange(n_rows + 1)
    cuts = [*np.searchsorted(work, np.arange(count) * total // count).tolist(), n_rows]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts) if start < stop]


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())  # respects affinity and container quotas
