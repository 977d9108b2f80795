"""Passes over stored ratings on a Dask cluster. Its workers read their own blocks; only factors and sums travel.

Tasks keep no state on the workers. So when one dies, what it had not delivered is simply sent out again.
"""

import contextlib
import itertools
import logging
import os
import pickle
import queue
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
import psutil
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.errors import InputError
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.runtime.workers import Pass, Result, Rows, Task, Workers

logger = logging.getLogger("fastmc")

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 60
_SECONDS_BETWEEN_CHECKS = 2
_ATTEMPTS = 5  # in a row that deliver nothing
# So many workers get the shared arrays from here, and the others from them. Dask's own broadcast never ends if a
# worker dies during it.
_FIRST_HOLDERS = 4
_BLOCKS_A_TASK = 64  # at most, which bounds a worker's memory and the work that its death can lose

_spare: list[Array] = []  # on a worker


def workers_for(client: Any, n_jobs: int | None) -> Workers:
    """Threads alone, or with a Dask `Client` or a scheduler's address."""
    return Workers(n_jobs) if client is None else DaskWorkers(client, n_jobs)


class DaskWorkers(Workers):
    """Work that reads stored ratings goes to the cluster. The rest stays on this machine's threads."""

    def __init__(self, client: Any, n_jobs: int | None) -> None:
        super().__init__(n_jobs)
        try:
            import distributed
        except ImportError:
            raise InputError('A cluster needs Dask. In a clone of fastmc, run pip install -e ".[dask]".') from None
        if not isinstance(client, str | distributed.Client) or getattr(client, "asynchronous", False):
            raise InputError(f"client must be a synchronous Dask Client, or an address, not {type(client).__name__}.")
        self._dask: Any = distributed
        self._client: Any = client

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as opened:
            if isinstance(self._client, str):
                self._client = opened.enter_context(contextlib.closing(self._connected(self._client)))
            opened.callback(self._ask_for_a_worker().release)
            self._check_versions()
            super().__enter__()
            self._resources.enter_context(opened.pop_all())
        return self

    def over(self, rows: Rows, work: Pass) -> list[Any]:
        if (opener := rows.opener()) is None:
            return super().over(rows, work)
        blocks, n_threads = rows.blocks, len(self._threads())
        count = min(len(blocks), n_threads * -(-len(blocks) // (n_threads * _BLOCKS_A_TASK)))
        cuts = [len(blocks) * k // count for k in range(count + 1)]
        stretches = [blocks[start:stop] for start, stop in itertools.pairwise(cuts)]
        spans = [slice(stretch[0].start, stretch[-1].stop) for stretch in stretches]
        tasks = [
            (stretch, [array[span] for array in work.given], [array[span] for array in work.updated])
            for stretch, span in zip(stretches, spans, strict=True)
        ]
        shared = opener, work.task, [array.shape[1:] for array in work.filled], work.shared
        results = {}
        for number, (arrays, results[number]) in self._completed(_run_stretch, tasks, shared):
            for target, array in zip((*work.updated, *work.filled), arrays, strict=True):
                target[spans[number]] = array
        return [result for number in range(count) for result in results[number]]

    def map_anywhere(self, function: Callable[[Task, Any], Result], tasks: Sequence[Task], shared: Any) -> list[Result]:
        results = dict(self._completed(function, tasks, shared))
        return [results[number] for number in range(len(tasks))]

    def _completed(self, function: Callable[..., Any], tasks: Sequence[Any], shared: Any) -> Iterator[tuple[int, Any]]:
        """Each task's number and result, as they arrive."""
        pending, failures = dict(enumerate(tasks)), 0
        while pending:
            try:
                for number, result in self._attempt(function, dict(pending), shared):
                    del pending[number]
                    failures = 0
                    yield number, result
            except (CancelledError, OSError, self._dask.KilledWorker) as error:
                if (failures := failures + 1) == _ATTEMPTS:
                    raise ConnectionError(f"The cluster failed {_ATTEMPTS} times in a row: {error!r}") from error
                logger.warning("the cluster lost %d tasks (%r); sending them again", len(pending), error)

    def _attempt(self, function: Callable[..., Any], tasks: dict[int, Any], shared: Any) -> Iterator[tuple[int, Any]]:
        client, threads = self._client, self._threads()
        # The same worker for the same blocks each time, so that they are in its file cache.
        homes = {number: threads[number % len(threads)] for number in tasks}
        workers, parcels, numbers = sorted(set(homes.values())), {}, {}

        def start(place: int) -> None:
            worker = workers[place]
            if place < _FIRST_HOLDERS:
                parcels[place] = self._sent(_Parcel(shared), worker)
            for number in [number for number, home in homes.items() if home == worker]:
                arguments = function, self._sent(_Task(tasks[number]), worker), parcels[place % _FIRST_HOLDERS]
                numbers[client.submit(_call, *arguments, workers=worker, allow_other_workers=True, pure=False)] = number

        with ThreadPoolExecutor(_FIRST_HOLDERS) as senders:
            for places in range(len(workers))[:_FIRST_HOLDERS], range(_FIRST_HOLDERS, len(workers)):
                list(senders.map(start, places))
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in numbers:
            future.add_done_callback(done.put)
        while numbers:
            try:
                future = done.get(timeout=_SECONDS_BETWEEN_CHECKS)
            except queue.Empty:
                self._threads()  # Dask itself would wait for ever for a worker
            else:
                yield numbers.pop(future), client.gather(future, direct=True)

    def _sent(self, content: Any, worker: str) -> Any:
        try:
            return self._client.scatter(content, worker, direct=True, hash=False, timeout=_SECONDS_TO_CONNECT)
        except KeyError as error:  # how the scheduler says that the worker has just died
            raise ConnectionError(f"{worker} is gone") from error

    def _threads(self) -> list[str]:
        """The address of each running worker, once for each of its threads."""
        deadline = time.monotonic() + _SECONDS_FOR_A_WORKER
        while True:
            self._check_connected()
            if counts := self._client.sync(self._client.scheduler.ncores_running):
                return [address for address in sorted(counts) for _ in range(counts[address])]
            if time.monotonic() > deadline:
                raise InputError(
                    f"The cluster has had no worker for {_SECONDS_FOR_A_WORKER} s, or all have paused for lack of "
                    "memory. Start some with dask worker, or raise their --memory-limit. If yours take longer to "
                    "start, call client.wait_for_workers(1) first, with minimum=1 on an adaptive cluster."
                )
            time.sleep(0.1)

    def _check_connected(self) -> None:
        if self._client.status != "running":
            raise InputError("The Dask client is closed, or has lost its scheduler. Connect it again.")

    def _ask_for_a_worker(self) -> Any:
        """A future. An adaptive cluster starts a worker only for a task that waits, and keeps one that has a result."""
        self._check_connected()
        return self._client.submit(os.getpid, pure=False)

    def _connected(self, address: str) -> Any:
        _check_address(address)
        try:
            return self._dask.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Check the address, and that dask scheduler runs."
            ) from error

    def _check_versions(self) -> None:
        self._threads()
        ours = metadata.version("fastmc")
        for address, theirs in self._client.run(metadata.version, "fastmc", on_error="return").items():
            if theirs != ours and not isinstance(theirs, OSError):  # one that has just died does no harm
                found = f"fastmc {theirs}" if isinstance(theirs, str) else "no fastmc"
                raise InputError(f"The worker at {address} has {found}. Install fastmc {ours} on every worker.")


def _check_address(address: str) -> None:
    """Refuse before a Client is made: one that fails in these ways can hang when it is garbage-collected."""
    from distributed import comm

    try:
        scheme = comm.parse_address(address)[0]
        comm.registry.get_backend(scheme)
        if scheme in ("tcp", "tls"):
            comm.get_address_host_port(address)
    except ValueError as error:
        raise InputError(f"{address} is no scheduler's address ({error}). Write it as tcp://HOST:PORT.") from error
    if scheme == "tls":
        _check_certificates(address)


def _check_certificates(address: str) -> None:
    import dask
    from distributed import Security

    if dask.config.get("distributed.client.security-loader", None):  # the Client gets them from that function
        return
    way_out = (
        "Name their files in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and "
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, or pass a Client that has security=."
    )
    try:
        context = Security().get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"{address} needs TLS certificates, and Dask's cannot be read ({error}). {way_out}") from error
    if context is None:
        raise InputError(f"{address} needs TLS certificates, and Dask's configuration has none. {way_out}")


@dataclass
class _Task:
    """Content that Dask sends as one piece."""

    content: Any


class _Parcel:
    """Content whose arrays travel without a copy, and arrive writable and on a cache line, as the kernels like them."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce__(self) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(self.content, 5, buffer_callback=buffers.append)
        return _unpacked, (head, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])


def _unpacked(head: bytes, buffers: list[Array]) -> _Parcel:
    starts = np.cumsum([0, *(-(-len(buffer) // 64) * 64 for buffer in buffers)])
    memory = _memory(starts[-1])
    copies = [memory[start : start + len(buffer)] for start, buffer in zip(starts, buffers, strict=False)]
    for copy, buffer in zip(copies, buffers, strict=True):
        copy[:] = buffer
    parcel = _Parcel(pickle.loads(head, buffers=copies))
    weakref.finalize(parcel, _spare.append, memory)
    return parcel


def _memory(size: int) -> Array:
    """That of an earlier parcel if it is large enough: clearing fresh pages costs more than the journey."""
    with contextlib.suppress(IndexError):
        while len(memory := _spare.pop()) < size:
            pass
        return memory
    return aligned_zeros(size // 4).view(np.uint8)


def _call(function: Callable[[Any, Any], Any], task: _Task, shared: _Parcel) -> Any:
    return function(task.content, shared.content)


def _run_stretch(stretch: Any, common: Any) -> tuple[list[Array], list[Any]]:
    """On a worker: a pass over some blocks in a row. Returns the arrays that it wrote, and its results."""
    (blocks, given, updated), (opener, task, filled_shapes, shared) = stretch, common
    rows, first = opener(), blocks[0].start
    updated = tuple(map(aligned_copy, updated))  # Dask may run a task twice
    filled = tuple(aligned_zeros(blocks[-1].stop - first, *shape) for shape in filled_shapes)
    work = Pass(task, tuple(given), updated, filled, shared)
    results = [work.run(rows.part(block), slice(block.start - first, block.stop - first)) for block in blocks]
    if _is_crowded():
        rows.release()
    return [*updated, *filled], results


def _is_crowded() -> bool:
    """Dask counts mapped files against a worker's limit, and pauses or kills one that nears it."""
    from distributed import get_worker

    limit = get_worker().memory_manager.memory_limit
    return bool(limit and psutil.Process().memory_info().rss > limit / 3)
