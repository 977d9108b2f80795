"""One writer at a time for a folder on object storage, which has no locks.

A writer makes a scratch folder beside the target, and then lists its rivals' folders. The storage shows each finished
write to every later listing, so of two writers at least one sees the other, and steps back.
"""

import contextlib
import logging
import random
import secrets
import threading
import time
import zlib
from collections.abc import Iterator

from fastmc.errors import StorageError
from fastmc.runtime.remote_path import RemotePath

# A writer that has been silent for so long counts as dead. The next job after a kill may wait for that long, and with
# less, a writer that only stalls would lose its work to a rival more often.
LEASE_SECONDS = 20.0
_RENEWALS_PER_LEASE = 5
_LONGEST_PAUSE = 2.0  # seconds between two tries; shorter pauses make more requests
_HEARTBEAT = ".alive"  # written again and again
_RECEIPT = ".started"  # written once, so it stays missing after a rival has removed the folder

logger = logging.getLogger("fastmc")


class Lease:
    """The right to change `target`, and a scratch folder for the work."""

    def __init__(self, target: RemotePath) -> None:
        self.target = target
        self._prefix = f".fastmc-{zlib.crc32(target.name.encode()):08x}-"
        self.scratch = target.with_name(f"{self._prefix}{secrets.token_hex(8)}.part")
        self.keeps_scratch = False

    def confirm(self) -> None:
        """Call it just before a step that readers will see."""
        self.renew()
        if not (self.scratch / _RECEIPT).exists():
            raise StorageError(f"Another job has taken over {self.target}, while this one stalled. Run it again.")

    def renew(self) -> None:
        (self.scratch / _HEARTBEAT).write_bytes(b"")

    def try_to_acquire(self) -> bool:
        """If no rival is alive, this also removes what the dead ones have left."""
        self.renew()
        now = _last_heartbeat(self.scratch)
        rivals = [folder for folder in self.target.parent.glob(f"{self._prefix}*.part") if folder != self.scratch]
        if any(now - _last_heartbeat(rival) <= LEASE_SECONDS for rival in rivals):
            return False
        for rival in rivals:
            (rival / _RECEIPT).unlink()
            rival.remove_tree()
        (self.scratch / _RECEIPT).write_bytes(b"")
        return True

    def release(self) -> None:
        with contextlib.suppress(StorageError):  # the next writer then cleans up
            if self.keeps_scratch:
                (self.scratch / _HEARTBEAT).unlink()
            else:
                self.scratch.remove_tree()


@contextlib.contextmanager
def leased(target: RemotePath) -> Iterator[Lease]:
    """Wait until no other job writes to `target`, and keep the others waiting until the block ends."""
    has_waited = False
    while True:
        lease = Lease(target)
        try:
            if lease.try_to_acquire():
                with _renewing(lease):
                    yield lease
                return
        finally:
            lease.release()
        if not has_waited:
            logger.info("Waiting for another job that writes to %s, or that was killed a moment ago.", target)
            has_waited = True
        time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))  # at random, or two would meet again


@contextlib.contextmanager
def _renewing(lease: Lease) -> Iterator[None]:
    is_done = threading.Event()

    def keep_renewing() -> None:
        while not is_done.wait(LEASE_SECONDS / _RENEWALS_PER_LEASE):
            with contextlib.suppress(StorageError):  # `confirm` finds out whether it mattered
                lease.renew()

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _last_heartbeat(scratch: RemotePath) -> float:
    try:
        return (scratch / _HEARTBEAT).stat().st_mtime
    except FileNotFoundError:
        return 0
