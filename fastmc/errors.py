"""The errors that bad input raises, and the checks of plain arguments."""

import sys
from collections.abc import Callable, Hashable
from numbers import Integral, Real
from typing import Any

import numpy as np

_MAX_SHOWN = 60  # characters of a text that a message quotes


class InputError(ValueError):
    """The input cannot be used. The message says what was found, where, and what to do."""


class ArgumentError(InputError):
    """One argument has a bad value. Its name is kept apart, so that the command line can name its own option."""

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(argument, problem)
        self.argument = argument
        self.problem = problem  # the rest of the sentence, such as "must be a number, not None."

    def __str__(self) -> str:
        return f"{self.argument} {self.problem}"


class NoRatingsError(InputError):
    """The input is empty, or all its ratings are. For an append, that is only a quiet day."""


class NotEnoughMemoryError(InputError, MemoryError):
    """A job is refused because it would not fit in memory. The input is sound, so never report this as damage."""


class StorageError(OSError):
    """Object storage does not answer, or refuses a request. The data may be sound, so never report this as damage."""


class AccessDeniedError(StorageError):
    """The server has answered, and refuses the credentials."""


def shown(value: object) -> str:
    """A value as a message quotes it: short, on one line, and in quotation marks if it is text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        escaped = repr(value[:_MAX_SHOWN])[1:-1]
        return f'"{escaped}..."' if len(value) > _MAX_SHOWN else f'"{escaped}"'
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def is_whole(value: object) -> bool:
    """Whether this is an integer. True and False do not count."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_whole(name: str, value: Any, low: int, high: int | None = None) -> int:
    """`value` as an int, if it is a whole number within the bounds."""
    if not is_whole(value) or value < low or (high is not None and value > high):
        bounds = f"of {low:,} or more" if high is None else f"from {low:,} to {high:,}"
        raise ArgumentError(name, f"must be a whole number {bounds}, not {shown(value)}.")
    return int(value)


def check_number(name: str, value: Any, is_allowed: Callable[[float], bool], wanted: str) -> float:
    """`value` as a float, if it is a finite number that `is_allowed`. `wanted` says in words which those are."""
    plain: Any = value.item() if isinstance(value, np.generic) else value
    is_number = isinstance(plain, Real) and not isinstance(plain, bool)
    is_finite = is_number and abs(plain) <= sys.float_info.max  # math.isfinite would raise for a huge int
    if not is_finite or not is_allowed(plain):
        raise ArgumentError(name, f"must be {wanted}, not {shown(value)}.")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    """Refuse all but True and False. A text such as "no" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(name, f"must be True or False, not {shown(value)}.")
    return bool(value)


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a value that is none of `choices`."""
    if not isinstance(value, Hashable) or value not in choices:  # comparing an array would raise
        raise ArgumentError(name, f"must be {' or '.join(map(shown, choices))}, not {shown(value)}.")


def check_seed(random_state: Any) -> int:
    """The seed that `random_state` stands for. None draws a fresh one."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    return check_whole("random_state", random_state, 0, 2**64 - 1)
