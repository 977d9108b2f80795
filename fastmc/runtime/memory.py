"""Refuses a job that cannot fit in memory, before it starts."""

import psutil

from fastmc.errors import NotEnoughMemoryError
from fastmc.runtime.cgroups import room_in_cgroups

_ALWAYS_FITS = 64 << 20


def check_memory(needed: int, job: str, way_out: str) -> None:
    """Raise if `needed` more bytes are not to be had."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise NotEnoughMemoryError(
            f"{job} needs about {needed / 1e9:,.2f} GB more memory, and {free / 1e9:,.2f} GB are free. {way_out}"
        )


def available_memory() -> int:
    """Bytes that this process can still take, within the machine's, its control groups' and its own limits."""
    process = psutil.Process()
    room = [psutil.virtual_memory().available, *room_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(limit - process.memory_info().vms)
    return max(0, int(min(room)))
