"""What is sent to a Dask worker, and what runs there."""

import contextlib
import pickle
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import psutil

from fastmc._typing import Array
from fastmc.kernels.arrays import CACHE_LINE, aligned_copy, aligned_zeros
from fastmc.runtime.workers import Pass

# Above this share of its memory limit, a worker unmaps the ratings after each task. It must then map them again.
_CROWDED_SHARE = 1 / 3

_free_buffers: list[Array] = []  # on a worker: the memory of earlier shared payloads


@dataclass
class TaskPayload:
    """The input of one task. Dask would send the elements of a bare tuple or list one by one."""

    content: Any


@dataclass
class SharedPayload:
    """The input that all tasks share. Its arrays are sent without a copy, and arrive writable and aligned."""

    content: Any

    def __reduce__(self) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(self.content, protocol=5, buffer_callback=buffers.append)
        return _unpickle_shared, (pickled, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])


class BlockRun(NamedTuple):
    """One task of a `Pass`: some consecutive blocks, with their rows of its arrays."""

    blocks: list[slice]
    given: list[Array]
    updated: list[Array]


class PassSetup(NamedTuple):
    """What all tasks of a `Pass` share."""

    open_rows: Callable[[], Any]
    task: Callable[..., Any]
    filled_shapes: list[tuple[int, ...]]  # of one row
    shared: tuple[Any, ...]


def call_with_payloads(function: Callable[[Any, Any], Any], task: TaskPayload, shared: SharedPayload) -> Any:
    return function(task.content, shared.content)


def run_blocks(run: BlockRun, setup: PassSetup) -> tuple[list[Array], list[Any]]:
    """Run a pass over some blocks. Returns the arrays that it wrote, and the result of each block."""
    rows = setup.open_rows()
    first_row = run.blocks[0].start
    n_rows = run.blocks[-1].stop - first_row
    updated = tuple(map(aligned_copy, run.updated))  # copies, because Dask may run a task twice
    filled = tuple(aligned_zeros(n_rows, *shape) for shape in setup.filled_shapes)
    work = Pass(setup.task, tuple(run.given), updated, filled, setup.shared)
    results = []
    for block in run.blocks:
        own_rows = slice(block.start - first_row, block.stop - first_row)
        results.append(work.run(rows.part(block), own_rows))
    if _is_near_memory_limit():
        rows.release()
    return [*updated, *filled], results


def _is_near_memory_limit() -> bool:
    """Dask counts mapped files against a worker's limit, and pauses or kills a worker that comes near it."""
    from distributed import get_worker

    limit = get_worker().memory_manager.memory_limit
    return bool(limit and psutil.Process().memory_info().rss > _CROWDED_SHARE * limit)


def _unpickle_shared(pickled: bytes, buffers: list[Array]) -> SharedPayload:
    """Copy all the buffers into one piece of memory, so that each starts on a cache line."""
    padded_sizes = [len(buffer) + -len(buffer) % CACHE_LINE for buffer in buffers]
    memory = _reused_memory(sum(padded_sizes))
    copies = []
    start = 0
    for buffer, padded_size in zip(buffers, padded_sizes, strict=True):
        copy = memory[start : start + len(buffer)]
        copy[:] = buffer
        copies.append(copy)
        start += padded_size
    payload = SharedPayload(pickle.loads(pickled, buffers=copies))
    weakref.finalize(payload, _free_buffers.append, memory)
    return payload


def _reused_memory(n_bytes: int) -> Array:
    """That of an earlier payload, if it is large enough. Clearing fresh pages costs more than the transfer."""
    with contextlib.suppress(IndexError):  # the list is empty; another thread may empty it at any time
        while True:
            memory = _free_buffers.pop()
            if len(memory) >= n_bytes:
                return memory
    return aligned_zeros(n_bytes // np.dtype(np.float32).itemsize).view(np.uint8)
