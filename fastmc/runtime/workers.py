"""Blocks of work on threads, with results that do not depend on how many there are."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeVar

import joblib
import numpy as np
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.errors import ArgumentError, is_whole, shown
from fastmc.runtime.blas import single_threaded_blas

Task = TypeVar("Task")
Result = TypeVar("Result")

PIECE = 1 << 18  # cells in one call of a streaming kernel; with more, its buffers would leave the cache

# Work is counted in ratings.
_ROW_COST = 10  # the solve of one row
_MIN_BLOCK = 40_000  # less work is not worth handing to another thread
_MAX_BLOCK = 1_000_000  # Ctrl-C waits for a block, and this one takes well under a second at the highest rank
_USUAL_BLOCKS = 64  # more blocks would keep more threads busy, but each has a fixed cost
_MIN_LIGHT_BLOCK = 6 * _MIN_BLOCK  # a light pass is about six times faster than a half-sweep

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

    def opener(self) -> "Callable[[], Rows] | None":
        """A function that opens these rows on another machine, or None if they are in memory."""


class Pass(NamedTuple):
    """One pass over the ratings, block by block: `task(part, *given, *updated, *filled, *partners, *shared)`.

    The arrays of the first three groups have an entry for each row, and the task gets those of its block. If the
    task runs on another machine, the groups say what must be sent there and back.
    """

    task: Callable[..., Any]
    given: tuple[Array, ...] = ()  # only read
    updated: tuple[Array, ...] = ()  # read and written
    filled: tuple[Array, ...] = ()  # their old values are not sent, so a task must overwrite them, or add to zeros
    shared: tuple[Any, ...] = ()  # the same for every block
    partners: tuple[Array, ...] = ()  # only read; they have an entry for each column, and the task gets them whole
    is_light: bool = False  # it only fills rows, and so quickly that small blocks may run as one

    def run(self, part: Rows, block: slice) -> Any:
        arrays = [array[block] for array in (*self.given, *self.updated, *self.filled)]
        return self.task(part, *arrays, *self.partners, *self.shared)


class Workers:
    """Runs tasks on `n_jobs` threads, the caller's among them. Use it in a `with` block.

    None and -1 mean every core; -2 means all but one, as in scikit-learn.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs
        self.count = _count_threads(n_jobs)
        self.is_cancelled = False
        self._resources = ExitStack()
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
        task_numbers = itertools.count()  # each thread takes the next number from it

        def run_tasks() -> None:
            for number in task_numbers:
                if number >= len(tasks) or self.is_cancelled:
                    return
                try:
                    results[number] = function(tasks[number])
                except BaseException as error:
                    self._failure = self._failure or error
                    self.is_cancelled = True
                    raise

        n_threads = min(self.count, len(tasks))
        helpers = [self._pool.submit(run_tasks) for _ in range(n_threads - 1)]
        run_tasks()
        for helper in helpers:
            helper.result()
        if self._failure is not None:  # calls can be nested, so another call may have cancelled this one
            raise self._failure
        return [results[number] for number in range(len(tasks))]

    def over(self, rows: Rows, work: Pass) -> list[Any]:
        """The results of a pass for each block of `rows`, in their order."""
        blocks = rows.blocks
        if work.is_light and blocks:
            block_work = (rows.n_cells + rows.n_rows) // len(blocks)
            blocks_per_run = max(1, _MIN_LIGHT_BLOCK // block_work)
            blocks = [joined(blocks[run]) for run in spans(len(blocks), blocks_per_run)]
        return self.map(lambda block: work.run(rows.part(block), block), blocks)

    def apply(self, rows: Rows, work: Pass) -> None:
        """A pass that only writes its arrays. A cluster need not answer it."""
        self.over(rows, work)

    def map_anywhere(self, function: Callable[[Task, Any], Result], tasks: Sequence[Task], shared: Any) -> list[Result]:
        """Like `map`, for tasks that may run on another machine. `shared` is sent to each machine only once."""
        return self.map(lambda task: function(task, shared), tasks)

    def thread_spans(self, size: int) -> list[slice]:
        """`size` cells in one span for each thread. Use it only where the cuts cannot change the result."""
        return even_spans(size, max(1, min(self.count, size // PIECE)))

    def pieces(self, span: slice) -> Iterator[slice]:
        """A span in short pieces. A job that is cancelled stops between two of them."""
        for start in range(span.start, span.stop, PIECE):
            if self.is_cancelled:  # the thread that failed raises the error
                return
            yield slice(start, min(start + PIECE, span.stop))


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
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]


def spans_of_size(sizes: Array, total: int) -> list[slice]:
    """range(len(sizes)) in slices whose sizes add up to about `total`. Only their first may take them past it."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // total, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in itertools.pairwise([*cuts, len(sizes)])]


def even_spans(size: int, count: int) -> list[slice]:
    """range(size) in `count` slices of nearly equal length."""
    return [slice(size * number // count, size * (number + 1) // count) for number in range(count)]


def joined(blocks: Sequence[slice]) -> slice:
    """Consecutive slices as one."""
    return slice(blocks[0].start, blocks[-1].stop)


def row_blocks(indptr: Array) -> list[slice]:
    """Sparse rows in blocks of about equal work. The cuts depend only on the rows, and never on the threads."""
    n_rows = len(indptr) - 1
    total_work = int(indptr[-1]) + _ROW_COST * n_rows
    if total_work < 2 * _MIN_BLOCK:
        return [slice(0, n_rows)] if n_rows else []
    # The usual numbers of threads divide a power of two.
    power_of_two = 2 ** ((total_work // _MIN_BLOCK).bit_length() - 1)
    n_blocks = max(min(_USUAL_BLOCKS, power_of_two), math.ceil(total_work / _MAX_BLOCK))
    cuts = work_cuts(indptr, np.ones(n_blocks, np.int64)).tolist()
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts) if start < stop]


def work_cuts(indptr: Array, shares: Array) -> Array:
    """Where to cut sparse rows so that the parts' work is in these proportions. The cuts include both ends."""
    work_before_row = indptr + _ROW_COST * np.arange(len(indptr))
    work_before_cut = np.append(0, shares.cumsum()) * work_before_row[-1] // shares.sum()
    return np.asarray(work_before_row.searchsorted(work_before_cut))


def _count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        n_jobs = _DEFAULT_JOBS.get()
    if not is_whole(n_jobs) or n_jobs == 0:
        raise ArgumentError("n_jobs", f"must be a number of threads, or -1 for every core, not {shown(n_jobs)}.")
    if n_jobs > 0:
        return min(int(n_jobs), _USUAL_BLOCKS)
    return max(1, _cores() + 1 + int(n_jobs))


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())  # respects affinity and container quotas
