"""Workers that send their passes over stored ratings to a Dask cluster."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.kernels.arrays import aligned_zeros
from fastmc.runtime.workers import Pass, Result, Rows, Task, Workers, even_spans, joined, work_cuts
from fastmc.sharding.dask_cluster import DaskCluster, Future
from fastmc.sharding.parcels import packed, unpacked
from fastmc.sharding.partition import Partition, rows_of_each
from fastmc.sharding.shard_group import ShardGroup
from fastmc.sharding.sharded_rows import ShardedColumns, ShardedRows
from fastmc.sharding.worker_memory import WorkerMemory

_MAX_BLOCKS_PER_TASK = 64  # bounds a worker's memory, and the work that is lost if it dies
_WAVES_AHEAD = 3  # so many tasks wait for each thread; more would even out slow tasks, and fill the scheduler's memory


def workers_for(client: Any, n_jobs: int | None) -> Workers:
    """Threads alone, or also a cluster. `client` is None, a Dask `Client` or a scheduler's address."""
    return Workers(n_jobs) if client is None else DaskWorkers(client, n_jobs)


def sharded(by_row: ReadableRows, by_column: ReadableRows, workers: Workers) -> tuple[ReadableRows, ReadableRows]:
    """A stored table and its transpose, with the rows of the first cut into shards. Without a cluster, as they are."""
    if not isinstance(workers, DaskWorkers) or not by_row.is_stored:
        return by_row, by_column
    rows = ShardedRows.of(by_row, workers.new_partition(by_row))
    return rows, ShardedColumns(rows, by_column.indptr)


class DaskWorkers(Workers):
    """Work that reads stored ratings goes to the cluster. The rest stays on this machine's threads."""

    def __init__(self, client: Any, n_jobs: int | None) -> None:
        super().__init__(n_jobs)
        self._cluster = DaskCluster(client)

    def __enter__(self) -> Self:
        self._resources.enter_context(self._cluster)
        return super().__enter__()

    def new_partition(self, rows: ReadableRows) -> Partition:
        """A shard for each running worker, with a share of the work that matches its threads."""
        thread_counts = dict(list(self._cluster.running_workers().items())[: rows.n_rows])
        group = ShardGroup(self._cluster, list(thread_counts), self)
        self._resources.callback(group.close)
        return Partition(group, work_cuts(rows.indptr, np.array(list(thread_counts.values()))))

    def apply(self, rows: Rows, work: Pass) -> None:
        if isinstance(rows, ShardedRows | ShardedColumns):
            rows.apply(work)
        else:
            self.over(rows, work)

    def over(self, rows: Rows, work: Pass) -> list[Any]:
        if isinstance(rows, ShardedRows | ShardedColumns):
            return rows.over(work)
        open_rows = rows.opener()
        return super().over(rows, work) if open_rows is None else self._over_store(open_rows, rows.blocks, work)

    def map_anywhere(self, function: Callable[[Task, Any], Result], tasks: Sequence[Task], shared: Any) -> list[Result]:
        """Each worker gets consecutive tasks, and so reads only its own blocks. A task is taken when it is sent."""
        if not tasks:
            return []
        cluster = self._cluster
        threads = self._threads()
        runs = [range(span.start, span.stop) for span in even_spans(len(tasks), len(threads))]
        workers = sorted({worker for worker, run in zip(threads, runs, strict=True) if run})
        pieces = cluster.upload(packed((function, shared)), workers)
        copies = dict(zip(workers, cluster.submit(_Shared, workers, [(pieces,)] * len(workers)), strict=True))
        del pieces  # the workers may free them

        def start_wave(turn: int) -> dict[int, Future]:
            """One task for each thread."""
            homes = {run[turn]: worker for worker, run in zip(threads, runs, strict=True) if turn < len(run)}
            inputs = [(copies[home], cluster.upload(packed(tasks[number]), [home])) for number, home in homes.items()]
            return dict(zip(homes, cluster.submit(_Shared.run, list(homes.values()), inputs), strict=True))

        results: dict[int, Result] = {}
        waves: deque[dict[int, Future]] = deque()
        n_waves = max(map(len, runs))
        for turn in range(n_waves + _WAVES_AHEAD):
            if turn < n_waves:
                waves.append(start_wave(turn))
            if turn >= _WAVES_AHEAD:
                wave = waves.popleft()
                results.update(zip(wave, cluster.results(list(wave.values())), strict=True))
        return [results[number] for number in range(len(tasks))]

    def task_size(self, total: int, most_in_flight: int) -> int:
        """For `map_anywhere`: a size that gives each thread a task, and bounds what the scheduler holds at once."""
        n_threads = len(self._threads())
        return min(math.ceil(total / n_threads), most_in_flight // (n_threads * (1 + _WAVES_AHEAD)))

    def _threads(self) -> list[str]:
        """The address of each running worker, once for each of its threads."""
        return [address for address, count in self._cluster.running_workers().items() for _ in range(count)]

    def _over_store(self, open_rows: Callable[[], Any], blocks: list[slice], work: Pass) -> list[Any]:
        """A pass over rows that are not sharded. Their arrays go to the workers, and come back."""
        n_threads = len(self._threads())
        n_tasks = min(len(blocks), n_threads * math.ceil(len(blocks) / (n_threads * _MAX_BLOCKS_PER_TASK)))
        runs = [blocks[span] for span in even_spans(len(blocks), n_tasks)]
        tasks = [
            _BlockRun(run, rows_of_each(work.given, joined(run)), rows_of_each(work.updated, joined(run)))
            for run in runs
        ]
        no_rows = work._replace(given=(), updated=(), filled=tuple(array[:0] for array in work.filled))
        results = []
        for run, (arrays, block_results) in zip(
            runs, self.map_anywhere(_run_blocks, tasks, (open_rows, no_rows)), strict=True
        ):
            results += block_results
            for target, array in zip((*work.updated, *work.filled), arrays, strict=True):
                target[joined(run)] = array
        return results


class _Shared:
    """A worker's copy of a function, and of what all its tasks share."""

    def __init__(self, pieces: list[Array]) -> None:
        self._n_bytes = sum(map(len, pieces))
        self._function, self._shared = unpacked(pieces)

    def run(self, task: list[Array]) -> Any:
        return self._function(unpacked(task), self._shared)

    def __reduce__(self) -> Any:
        return _Shared, ([packed((self._function, self._shared))],)

    def __sizeof__(self) -> int:
        return self._n_bytes


class _BlockRun(NamedTuple):
    """Some consecutive blocks, with their rows of a pass's arrays."""

    blocks: list[slice]
    given: list[Array]
    updated: list[Array]


def _run_blocks(run: _BlockRun, setup: tuple[Callable[[], ReadableRows], Pass]) -> tuple[list[Array], list[Any]]:
    """Returns the arrays that the pass wrote, and the result of each block."""
    open_rows, work = setup
    rows = open_rows()
    first_row = run.blocks[0].start
    filled = [aligned_zeros(run.blocks[-1].stop - first_row, *array.shape[1:]) for array in work.filled]
    work = work._replace(given=tuple(run.given), updated=tuple(run.updated), filled=tuple(filled))
    results = []
    for block in run.blocks:
        results.append(work.run(rows.part(block), slice(block.start - first_row, block.stop - first_row)))
    if WorkerMemory().is_crowded:
        rows.release()
    return [*run.updated, *filled], results
