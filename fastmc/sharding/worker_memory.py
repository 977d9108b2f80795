"""How much of its memory limit a Dask worker uses. Dask counts mapped files too, and pauses a worker near its limit."""

import psutil

from fastmc.errors import NotEnoughMemoryError

_CROWDED_SHARE = 1 / 3  # above this, a worker unmaps the ratings that it has read. It must then map them again.
_FULL_SHARE = 1 / 2  # above this, it keeps no more ratings in memory
_USABLE_SHARE = 0.6  # above this, Dask would write the shard to disk after each step
_LIMIT_WITHOUT_DATA = 450e6  # Python and the kernels take 300 MB, and Dask spills once a process has 70% of its limit


class WorkerMemory:
    """Make it in a task. Any thread can then ask it."""

    def __init__(self) -> None:
        from distributed import get_worker

        self.limit: int = get_worker().memory_manager.memory_limit or psutil.virtual_memory().total

    @property
    def is_crowded(self) -> bool:
        return bool(psutil.Process().memory_info().rss > _CROWDED_SHARE * self.limit)

    @property
    def is_full(self) -> bool:
        return bool(psutil.Process().memory_info().rss > _FULL_SHARE * self.limit)


def check_worker_memory(needed: float, job: str) -> None:
    """Call it in a task. It raises if the worker's limit is too low for `needed` bytes."""
    limit = WorkerMemory().limit
    least_limit = _LIMIT_WITHOUT_DATA + needed / _USABLE_SHARE
    if limit < least_limit:
        raise NotEnoughMemoryError(
            f"{job} needs workers with a memory limit of about {least_limit / 1e9:,.2f} GB, and one has "
            f"{limit / 1e9:,.2f} GB. Add workers, or raise their --memory-limit."
        )
