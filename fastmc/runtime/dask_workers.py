"""Passes over stored ratings on a Dask cluster. Its workers read their own blocks, so only factors and sums are sent.

Tasks keep no state on the workers. So when a worker dies, its unfinished tasks are simply sent out again.
"""

import contextlib
import itertools
import logging
import math
import os
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from importlib import metadata
from typing import Any

from typing_extensions import Self

from fastmc.errors import ArgumentError, InputError
from fastmc.runtime import dask_connection
from fastmc.runtime.dask_tasks import BlockRun, PassSetup, SharedPayload, TaskPayload, call_with_payloads, run_blocks
from fastmc.runtime.workers import Pass, Result, Rows, Task, Workers, even_spans, joined

logger = logging.getLogger("fastmc")

_SECONDS_FOR_A_WORKER = 60  # long enough for a killed worker to restart
_SECONDS_BETWEEN_CHECKS = 2  # that the cluster still has a worker, while tasks run
_SECONDS_BETWEEN_POLLS = 0.1  # while it has none
_MAX_FAILURES = 5  # attempts in a row that deliver nothing
# So many workers get the shared arrays from this process, and the others get them from those workers. Dask's own
# broadcast never ends if a worker dies during it.
_DIRECT_RECEIVERS = 4
_MAX_BLOCKS_PER_TASK = 64  # bounds a worker's memory, and the work that is lost if it dies


def workers_for(client: Any, n_jobs: int | None) -> Workers:
    """Threads alone, or also a cluster. `client` is None, a Dask `Client` or a scheduler's address."""
    return Workers(n_jobs) if client is None else DaskWorkers(client, n_jobs)


class DaskWorkers(Workers):
    """Work that reads stored ratings goes to the cluster. The rest stays on this machine's threads."""

    def __init__(self, client: Any, n_jobs: int | None) -> None:
        super().__init__(n_jobs)
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A cluster needs Dask. In a clone of fastmc, run pip install -e ".[dask]".') from None
        if not isinstance(client, str | Client) or getattr(client, "asynchronous", False):
            problem = f"must be a synchronous Dask Client, or an address, not {type(client).__name__}."
            raise ArgumentError("client", problem)
        self._client: Any = client

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as opened:
            if isinstance(self._client, str):
                self._client = dask_connection.connect(self._client)
                opened.callback(self._client.close)
            self._check_connected()
            # An adaptive cluster starts a worker only for a task that waits, and keeps a worker that holds a result.
            placeholder = self._client.submit(os.getpid, pure=False)
            opened.callback(placeholder.release)
            self._wait_for_threads()
            self._check_versions()
            super().__enter__()
            self._resources.enter_context(opened.pop_all())
        return self

    def over(self, rows: Rows, work: Pass) -> list[Any]:
        open_rows = rows.opener()
        if open_rows is None:
            return super().over(rows, work)
        tasks = []
        for blocks in self._share_out(rows.blocks):
            span = joined(blocks)
            given = [array[span] for array in work.given]
            updated = [array[span] for array in work.updated]
            tasks.append(BlockRun(blocks, given, updated))
        setup = PassSetup(open_rows, work.task, [array.shape[1:] for array in work.filled], work.shared)

        results: list[list[Any]] = [[] for _ in tasks]
        for number, (arrays, block_results) in self._as_completed(run_blocks, tasks, setup):
            results[number] = block_results
            for target, array in zip((*work.updated, *work.filled), arrays, strict=True):
                target[joined(tasks[number].blocks)] = array
        return list(itertools.chain.from_iterable(results))

    def map_anywhere(self, function: Callable[[Task, Any], Result], tasks: Sequence[Task], shared: Any) -> list[Result]:
        results = dict(self._as_completed(function, tasks, shared))
        return [results[number] for number in range(len(tasks))]

    def _share_out(self, blocks: list[slice]) -> list[list[slice]]:
        """The blocks of each task. Every thread of the cluster gets the same number of tasks."""
        n_threads = len(self._wait_for_threads())
        tasks_per_thread = math.ceil(len(blocks) / (n_threads * _MAX_BLOCKS_PER_TASK))
        n_tasks = min(len(blocks), n_threads * tasks_per_thread)
        return [blocks[span] for span in even_spans(len(blocks), n_tasks)]

    def _as_completed(
        self, function: Callable[..., Any], tasks: Sequence[Any], shared: Any
    ) -> Iterator[tuple[int, Any]]:
        """Each task's number and result, as they arrive. Lost tasks are sent again."""
        from distributed import KilledWorker

        pending = dict(enumerate(tasks))
        failures = 0
        while pending:
            try:
                for number, result in self._gather(self._submit(function, pending, shared)):
                    del pending[number]
                    failures = 0
                    yield number, result
            except (CancelledError, OSError, KilledWorker) as error:
                failures += 1
                if failures == _MAX_FAILURES:
                    raise ConnectionError(f"The cluster failed {failures} times in a row: {error!r}") from error
                logger.warning("the cluster lost %d tasks (%r); sending them again", len(pending), error)

    def _submit(self, function: Callable[..., Any], tasks: dict[int, Any], shared: Any) -> dict[Any, int]:
        """Start the numbered tasks. Returns their futures, each with its number."""
        threads = self._wait_for_threads()
        # The same blocks go to the same worker each time, so that they are in its file cache.
        assigned: dict[str, list[int]] = {}
        for number in tasks:
            assigned.setdefault(threads[number % len(threads)], []).append(number)
        workers = sorted(assigned)
        shared_futures = {}
        numbers = {}

        def start_worker(index: int) -> None:
            worker = workers[index]
            if index < _DIRECT_RECEIVERS:
                shared_futures[index] = self._send(SharedPayload(shared), worker)
            for number in assigned[worker]:
                payloads = self._send(TaskPayload(tasks[number]), worker), shared_futures[index % _DIRECT_RECEIVERS]
                future = self._client.submit(
                    call_with_payloads, function, *payloads, workers=worker, allow_other_workers=True, pure=False
                )
                numbers[future] = number

        indices = range(len(workers))
        with ThreadPoolExecutor(_DIRECT_RECEIVERS) as senders:
            list(senders.map(start_worker, indices[:_DIRECT_RECEIVERS]))
            list(senders.map(start_worker, indices[_DIRECT_RECEIVERS:]))
        return numbers

    def _gather(self, numbers: dict[Any, int]) -> Iterator[tuple[int, Any]]:
        """The number and the result of each future, as it ends. `numbers` is emptied, which frees the results."""
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in numbers:
            future.add_done_callback(done.put)
        while numbers:
            try:
                future = done.get(timeout=_SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                self._wait_for_threads()  # it gives up in the end, but Dask would wait for a worker for ever
            else:
                yield numbers.pop(future), self._client.gather(future, direct=True)

    def _send(self, payload: TaskPayload | SharedPayload, worker: str) -> Any:
        """Put the payload on a worker, and return its future."""
        timeout = dask_connection.SECONDS_TO_CONNECT
        try:
            return self._client.scatter(payload, worker, direct=True, hash=False, timeout=timeout)
        except KeyError as error:  # this is how the scheduler says that the worker has just died
            raise ConnectionError(f"{worker} is gone") from error

    def _wait_for_threads(self) -> list[str]:
        """The address of each running worker, once for each of its threads. If there is none, wait for one."""
        deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
        while True:
            self._check_connected()
            thread_counts = self._client.sync(self._client.scheduler.ncores_running)
            if thread_counts:
                return [address for address in sorted(thread_counts) for _ in range(thread_counts[address])]
            if time.monotonic() > deadline:
                raise InputError(
                    f"The cluster has had no worker for {_SECONDS_FOR_A_WORKER} s, or all have paused for lack of "
                    "memory. Start some with dask worker, or raise their --memory-limit. If yours take longer to "
                    "start, call client.wait_for_workers(1) first, with minimum=1 on an adaptive cluster."
                )
            time.sleep(_SECONDS_BETWEEN_POLLS)

    def _check_connected(self) -> None:
        if self._client.status != "running":
            raise InputError("The Dask client is closed, or has lost its scheduler. Connect it again.")

    def _check_versions(self) -> None:
        version = metadata.version("fastmc")
        for address, answer in self._client.run(metadata.version, "fastmc", on_error="return").items():
            has_just_died = isinstance(answer, OSError)  # such a worker does no harm
            if answer != version and not has_just_died:
                installed = f"fastmc {answer}" if isinstance(answer, str) else "no fastmc"
                raise InputError(f"The worker at {address} has {installed}. Install fastmc {version} on every worker.")
