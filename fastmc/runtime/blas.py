"""Keeps BLAS to one thread while fastmc runs its own. Only small matrices go to it, and its idle threads would spin."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


class _BlasLimit:
    """The limit is global, so only one job at a time sets it. A second job would take 1 for the value to restore."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._original_counts: list[tuple[Any, int]] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        lock = self._lock  # a fork replaces the attribute
        if not lock.acquire(blocking=False):
            yield
            return
        try:
            self._original_counts = [(library, library.get_num_threads()) for library in _libraries(len(sys.modules))]
            for library, _ in self._original_counts:
                library.set_num_threads(1)
            yield
        finally:
            self._restore()
            lock.release()

    def reset_in_child(self) -> None:
        """After a fork, the job that another thread was running does not exist in the child."""
        self._lock = threading.Lock()
        self._restore()

    def _restore(self) -> None:
        while self._original_counts:
            library, count = self._original_counts.pop()
            library.set_num_threads(count)


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> list[Any]:
    """The search takes milliseconds. It is repeated only after imports, which may have loaded another BLAS."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


single_threaded_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset_in_child)
