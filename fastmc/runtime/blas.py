"""Keeps BLAS to one thread while fastmc runs its own. Only small matrices go to it, but its idle threads spin."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


class _Limit:
    """The limit is global, so one job at a time owns it: two could restore each other's setting for good."""

    def __init__(self) -> None:
        self._owner = threading.Lock()
        self._originals: list[tuple[Any, int]] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        owner = self._owner
        if not owner.acquire(blocking=False):
            yield
            return
        try:
            self._originals = [(library, library.get_num_threads()) for library in _libraries()]
            for library, _ in self._originals:
                library.set_num_threads(1)
            yield
        finally:
            self._restore()
            owner.release()

    def reset_in_child(self) -> None:
        """The job of another thread does not exist after a fork."""
        self._owner = threading.Lock()
        self._restore()

    def _restore(self) -> None:
        while self._originals:
            library, count = self._originals.pop()
            library.set_num_threads(count)


@functools.cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


single_threaded_blas = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset_in_child)
