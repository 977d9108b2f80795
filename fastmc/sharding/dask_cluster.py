"""Tasks on a Dask cluster. All their input is in Dask's graph, so Dask itself computes again what a worker loses."""

import concurrent.futures
import itertools
import logging
import os
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import metadata
from typing import Any

from typing_extensions import Self

from fastmc._typing import Array
from fastmc.errors import ArgumentError, InputError
from fastmc.runtime.workers import spans
from fastmc.sharding import dask_connection

logger = logging.getLogger("fastmc")

Future = Any  # Dask is optional, so its types are not imported
Arguments = tuple[Any, ...]  # of one task; they may hold futures, also in lists
Upload = list[Array | Future]  # the pieces of a parcel

_SECONDS_FOR_A_WORKER = 60  # long enough for a killed worker to restart
_SECONDS_BETWEEN_CHECKS = 2  # that the cluster still has a worker, while tasks run
_SECONDS_BETWEEN_POLLS = 0.1  # while it has none
# Dask gives a task up when four workers have died under it. In a long job that can be chance, so it gets more tries.
_MAX_RETRIES = 8

_TASK_PREFIX = "fastmc."
_PIECE_BYTES = 1 << 23  # Dask warns of a larger graph
# A parcel that goes with its tasks saves a round of messages, but the scheduler must send it to each worker.
_INLINE_BYTES = 1 << 24


class DaskCluster:
    """Use it in a `with` block. `client` is a Dask `Client`, or a scheduler's address."""

    def __init__(self, client: Any) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('A cluster needs Dask. In a clone of fastmc, run pip install -e ".[dask]".') from None
        if not isinstance(client, str | Client) or getattr(client, "asynchronous", False):
            problem = f"must be a synchronous Dask Client, or an address, not {type(client).__name__}."
            raise ArgumentError("client", problem)
        self._client: Any = client
        self._turns = itertools.count()
        self._bytes_in_graph = 0  # of the parcels that have gone with tasks since the last results
        # Dask sends a message at once only after a pause. Releasing these futures would delay the next tasks.
        self._last_futures: list[Future] = []
        self._known_workers: set[str] = set()  # all that have run during this job

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            if isinstance(self._client, str):
                self._client = dask_connection.connect(self._client)
                opened.callback(self._client.close)
            self._check_connected()
            # An adaptive cluster starts a worker only for a task that waits, and keeps a worker that holds a result.
            placeholder = self._client.submit(os.getpid, pure=False)
            opened.callback(placeholder.release)
            self.running_workers()
            self._waiter = concurrent.futures.ThreadPoolExecutor(1, thread_name_prefix="fastmc")
            opened.callback(self._waiter.shutdown, wait=False)
            self._resources = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._last_futures = []
        self._resources.close()

    def running_workers(self) -> dict[str, int]:
        """The number of threads at each worker's address. If no worker runs, this waits for one."""
        deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
        while True:
            self._check_connected()
            try:
                thread_counts = self._client.sync(self._client.scheduler.ncores_running)
            except OSError as error:
                raise _job_lost(error) from error
            if not self._known_workers.issuperset(thread_counts):
                self._check_versions()
                self._known_workers.update(thread_counts)
            if thread_counts:
                # Addresses change from run to run. In this order, workers of the same sizes get the same shards.
                return dict(sorted(thread_counts.items(), key=lambda worker: (worker[1], worker[0])))
            if time.monotonic() > deadline:
                raise InputError(
                    f"The cluster has had no worker for {_SECONDS_FOR_A_WORKER} s, or all have paused for lack of "
                    "memory. Start some with dask worker, or raise their --memory-limit. If yours take longer to "
                    "start, call client.wait_for_workers(1) first, with minimum=1 on an adaptive cluster."
                )
            time.sleep(_SECONDS_BETWEEN_POLLS)

    def submit(self, function: Callable[..., Any], workers: Sequence[str], tasks: Sequence[Arguments]) -> list[Future]:
        """Start each task on its worker, or on another if that one is gone. One batch costs less than single tasks."""
        import dask

        prefix = f"{_TASK_PREFIX}{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        places = {f"{prefix}-{number}": worker for number, worker in enumerate(workers)}
        with dask.annotate(workers=places.get, allow_other_workers=True):
            return list(self._client.map(function, *zip(*tasks, strict=True), key=list(places), pure=False))

    def upload(self, parcel: Array, workers: list[str]) -> Upload:
        """The pieces of a parcel, as an argument for tasks on these workers.

        The pieces go to the workers in turn, and the workers then fetch them from each other. So a parcel leaves
        this machine once, and no worker sends much more than it receives.
        """
        if len(parcel) * len(workers) <= _INLINE_BYTES and self._bytes_in_graph + len(parcel) <= _PIECE_BYTES:
            self._bytes_in_graph += len(parcel)
            return [parcel]
        pieces = []
        for span in spans(len(parcel), _PIECE_BYTES):
            pieces += self.submit(_piece, [workers[next(self._turns) % len(workers)]], [(parcel[span],)])
        return pieces

    def results(self, futures: list[Future]) -> list[Any]:
        """Wait for these tasks, and fetch their results straight from the workers."""
        from distributed import KilledWorker

        self._bytes_in_graph = 0
        self._last_futures = list(futures)
        n_retries = 0
        while True:
            try:
                return self._gather(futures)
            except KilledWorker as error:
                if n_retries == _MAX_RETRIES:
                    raise InputError(
                        f"Worker after worker has died in the same task, the last at {error.last_worker.address}. "
                        "They probably run out of memory: add workers, or raise their --memory-limit."
                    ) from error
                n_retries += 1
                logger.warning("several workers have died in one task; trying it again")
                self._client.retry(futures)

    def _gather(self, futures: list[Future]) -> list[Any]:
        """Dask would wait for a worker for ever. So another thread waits, while this one watches the cluster."""
        gathering = self._waiter.submit(self._client.gather, futures, direct=True)
        try:
            while concurrent.futures.wait([gathering], _SECONDS_BETWEEN_CHECKS).not_done:
                if len(self.running_workers()) < len(self._known_workers):
                    self._client.run_on_scheduler(_start_stranded_tasks)
        except BaseException:
            if self._client.status == "running":
                self._client.cancel(futures)
            raise
        try:
            return list(gathering.result())
        except concurrent.futures.CancelledError as error:
            raise _job_lost(error) from error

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


def _job_lost(cause: BaseException) -> ConnectionError:
    first_line = str(cause).partition("\n")[0].rstrip(".")
    return ConnectionError(
        f"The cluster has cancelled the job, or lost its scheduler ({first_line}). Run the job again. With "
        "checkpoint= (--checkpoint), a fit goes on from its last sweep."
    )


def _piece(piece: Array) -> Array:
    return piece


def _start_stranded_tasks(dask_scheduler: Any) -> None:
    """A task that finds no worker at all waits for the one that it names. Dask does not offer it to new workers."""
    keys = [task.key for task in dask_scheduler.unrunnable if str(task.key).startswith(_TASK_PREFIX)]
    dask_scheduler.transitions(dict.fromkeys(keys, "processing"), stimulus_id="fastmc-new-workers")
