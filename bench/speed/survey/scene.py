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
    """A step was refused, or ran out of time. It is no `Exception`, so that no library swallows it."""


class Outcome(NamedTuple):
    times: list[float]
    result: object

    @property
    def seconds(self):
        return statistics.median(self.times)


@contextlib.contextmanager
def time_limit(seconds):
    """Python runs the handler between calls, so compiled code may overrun. A limit of 0 is none."""

    def stop(*_):
        raise Unfinished(f"over {seconds:.3g} s")

    before = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


class Scene:
    """A step is repeated for `patience` seconds, and stopped after `limit`."""

    def __init__(self, shape, folder, threads, *, patience=0.0, limit=0.0):
        self.shape, self.folder, self._patience, self._limit = shape, folder, patience, limit
        self._given, self._outcomes = {"shape": shape, "folder": folder, "threads": threads}, {}

    def outcome(self, step, rounds=1):
        """A step runs once a scene, and so does one that fails to finish."""
        if step not in self._outcomes:
            try:
                self._outcomes[step] = self._timed(step, rounds)
            except (Unfinished, InputError, MemoryError) as error:
                self._outcomes[step] = str(error) if isinstance(error, Unfinished) else f"refused: {error}"
        if isinstance(outcome := self._outcomes[step], str):
            raise Unfinished(outcome)
        return outcome

    def _timed(self, step, rounds):
        arguments, times = [self._needed(its) for its in inspect.signature(step).parameters.values()], []
        with time_limit(self._limit):
            while len(times) < rounds or (len(times) < MOST_ROUNDS and sum(times) < self._patience):
                started = time.perf_counter()
                result = step(*arguments)
                times.append(time.perf_counter() - started)
        # Nothing can name a lambda, so its result would only fill memory.
        return Outcome(times, None if step.__name__ == "<lambda>" else result)

    def _needed(self, parameter):
        if parameter.name in self._given:
            return self._given[parameter.name]
        step = getattr(recipes, parameter.name) if parameter.default is parameter.empty else parameter.default
        try:
            return self.outcome(step).result
        except Unfinished as error:
            raise Unfinished(f"no {parameter.name}: {error}") from None
