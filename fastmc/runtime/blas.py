"""Keeps BLAS to one thread while fastmc runs its own."""

import functools
import os
import threading
from typing import Any

from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The limit is global, so the first job to start sets it and the last to end restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limiter: Any = None

    def hold(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limiter = _libraries().limit(limits=1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limiter.restore_original_limits()

    def reset_in_child(self) -> None:
        """The jobs of other threads do not exist after a fork."""
        self._lock = threading.Lock()
        if self._holders:
            self._holders = 1
            self.release()


@functools.cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


single_threaded_blas = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset_in_child)
