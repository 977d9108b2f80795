"""Refuses a job that cannot fit in memory, before it starts."""

import psutil

from fastmc.errors import NotEnoughMemoryError
from fastmc.runtime.cgroups import room_in_cgroups

_ALWAYS_FITS = 64 << 20  # bytes; for less, the check would take longer than the job


def check_memory(needed: int, job: str, way_out: str) -> None:
    """Raise if `needed` more bytes are not available. The message starts with `job`, and ends with `way_out`."""
    if needed <= _ALWAYS_FITS:
        return
    free = available_memory()
    if needed > free:
        raise NotEnoughMemoryError(
            f"{job} needs about {needed / 1e9:,.2f} GB more memory, and {free / 1e9:,.2f} GB are free. {way_out}"
        )


def available_memory() -> int:
    """The bytes that this process can still take, within the limits of the machine, its control groups and itself."""
    rooms = [psutil.virtual_memory().available, *room_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            rooms.append(limit - process.memory_info().vms)
    return max(0, int(min(rooms)))
