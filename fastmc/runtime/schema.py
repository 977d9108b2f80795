"""Checks of what an archive holds. A valid checksum does not make a value sound, and kernels check no bounds.

Each check raises ValueError, which `refusing` turns into the loader's own InputError.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.errors import InputError

Rule = Callable[[Any], bool]
Schema = Mapping[str, "Rule | Schema"]  # a rule for each key; a key that ends in "?" may be absent

_LARGEST_FLOAT = sys.float_info.max


@contextmanager
def refusing(refusal: Callable[[str], InputError]) -> Iterator[None]:
    """Raise `refusal(cause)` if a check in the block fails, or if the parts do not fit together."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise refusal(f"{error} is missing") from error
    except IndexError as error:
        raise refusal("an array has the wrong shape") from error
    except (TypeError, ValueError, ArithmeticError) as error:
        raise refusal(str(error)) from error


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def checked_array(
    arrays: Mapping[str, Array], name: str, dtype: type, *shape: int | None, within: tuple[float, float] | None = None
) -> Array:
    """The array, if it has this type and shape, and values `within` these ends. A length of None is any but 0."""
    array = arrays[name]
    require(array.dtype == dtype and _has_shape(array, shape), f"{name} has the wrong shape or type")
    require(within is None or is_within(array, *within), f"{name} has a value out of range")
    return np.ascontiguousarray(array)


def _has_shape(array: Array, shape: tuple[int | None, ...]) -> bool:
    if array.ndim != len(shape):
        return False
    lengths = zip(array.shape, shape, strict=True)
    return all(length > 0 if wanted is None else length == wanted for length, wanted in lengths)


def is_within(array: Array, low: float, high: float) -> bool:
    """Whether all values are from `low` to `high`. A NaN is not."""
    return not array.size or (low <= array.min().item() and array.max().item() <= high)


def check_document(document: Any, schema: Schema, name: str = "") -> None:
    """Check a JSON document, or its entry `name`. Keys that the schema does not have are allowed."""
    require(isinstance(document, dict), f"{name or 'the document'} has no entries")
    for marked_key, rule in schema.items():
        key = marked_key.removesuffix("?")
        is_optional = key != marked_key
        path = f"{name}.{key}" if name else key
        if key not in document:
            require(is_optional, f"the entry {path} is missing")
        elif isinstance(rule, Mapping):
            check_document(document[key], rule, path)
        else:
            require(rule(document[key]), f"the entry {path} cannot be {ascii(document[key])[:60]}")


def is_null(value: Any) -> bool:
    return value is None


def is_flag(value: Any) -> bool:
    return isinstance(value, bool)


def is_text(value: Any) -> bool:
    return isinstance(value, str)


def is_list(value: Any) -> bool:
    return isinstance(value, list)


def is_scalar(value: Any) -> bool:
    """Text, a flag or a finite number."""
    return isinstance(value, str | bool) or number()(value)


def number(low: float = -_LARGEST_FLOAT, high: float = _LARGEST_FLOAT) -> Rule:
    return lambda value: type(value) in (int, float) and low <= value <= high


def whole(low: int = 0, high: int = 2**63 - 1) -> Rule:
    return lambda value: type(value) is int and low <= value <= high


def one_of(*words: str) -> Rule:
    return lambda value: value in words


def either(*rules: Rule) -> Rule:
    return lambda value: any(rule(value) for rule in rules)


def list_of(rule: Rule) -> Rule:
    return lambda value: is_list(value) and all(map(rule, value))


def distinct(rule: Rule) -> Rule:
    """A list of scalars without repeats."""
    return lambda value: list_of(rule)(value) and len(set(value)) == len(value)


def ascending(rule: Rule) -> Rule:
    return lambda value: distinct(rule)(value) and value == sorted(value)


def pair(first: Rule, second: Rule) -> Rule:
    return lambda value: is_list(value) and len(value) == 2 and first(value[0]) and second(value[1])


def mapping_to(rule: Rule) -> Rule:
    return lambda value: isinstance(value, dict) and all(map(rule, value.values()))
