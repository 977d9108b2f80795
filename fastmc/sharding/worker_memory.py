"""How much of its memory limit a Dask worker uses. Dask counts mapped files too, and pauses a worker near its limit."""

import psutil

_CROWDED_SHARE = 1 / 3  # above this, a worker unmaps the ratings that it has read. It must then map them again.
_FULL_SHARE = 1 / 2  # above this, it keeps no more ratings in memory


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
