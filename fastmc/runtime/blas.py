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
        self._limiter: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        owner = self._owner
        if not owner.acquire(blocking=False):
            yield
            return
        try:
            with _libraries().limit(limits=1) as self._limiter:
                yield
        finally:
            self._limiter = None
            owner.release()

    def reset_in_child(self) -> None:
        """The job of another thread does not exist after a fork."""
        self._owner = threading.Lock()
        if self._limiter is not None:
            self._limiter.restore_original_limits()


@functools.cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


single_threaded_blas = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset_in_child)
