"""Runs steps on one shape, and keeps their times."""

import contextlib
import inspect
import signal
import statistics
import time
from typing import NamedTuple

from bench.speed.survey import recipes
from fastmc import InputError

MOST_ROUNDS = 200


class Unfinished(BaseException):
    """A step was refused, or ran out of time. It is not an `Exception`, so that no library catches it."""


class Outcome(NamedTuple):
    times: list[float]
    result: object

    @property
    def seconds(self):
        return statistics.median(self.times)


@contextlib.contextmanager
def time_limit(seconds):
    """Python runs the handler between calls, so compiled code may take longer. 0 means no limit."""

    def stop(*_):
        raise Unfinished(f"over {seconds:.3g} s")

    old_handler = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, old_handler)


class StepRunner:
    """Runs steps on one shape. A step is repeated for `least_seconds`, and stopped after `limit` seconds."""

    def __init__(self, shape, folder, threads, *, least_seconds=0.0, limit=0.0):
        self.shape = shape
        self.folder = folder
        self._least_seconds = least_seconds
        self._limit = limit
        self._given = {"shape": shape, "folder": folder, "threads": threads}
        self._outcomes = {}
        self._failures = {}  # why each unfinished step stopped

    def outcome(self, step, rounds=1):
        """A step is timed only once. A step that did not finish is not tried again."""
        if step not in self._outcomes and step not in self._failures:
            try:
                self._outcomes[step] = self._timed(step, rounds)
            except Unfinished as error:
                self._failures[step] = str(error)
            except (InputError, MemoryError) as error:
                self._failures[step] = f"refused: {error}"
        if step in self._failures:
            raise Unfinished(self._failures[step])
        return self._outcomes[step]

    def _timed(self, step, rounds):
        arguments = [self._argument(parameter) for parameter in inspect.signature(step).parameters.values()]
        times = []
        with time_limit(self._limit):
            while len(times) < rounds or (len(times) < MOST_ROUNDS and sum(times) < self._least_seconds):
                started = time.perf_counter()
                result = step(*arguments)
                times.append(time.perf_counter() - started)
        # No other step can ask for a lambda, so its result would only fill memory.
        return Outcome(times, None if step.__name__ == "<lambda>" else result)

    def _argument(self, parameter):
        if parameter.name in self._given:
            return self._given[parameter.name]
        step = getattr(recipes, parameter.name) if parameter.default is parameter.empty else parameter.default
        try:
            return self.outcome(step).result
        except Unfinished as error:
            raise Unfinished(f"no {parameter.name}: {error}") from None
