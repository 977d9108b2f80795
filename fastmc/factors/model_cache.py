"""What this process has derived from a model, such as its packed items. It is never saved or pickled."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Value = TypeVar("Value")

_BY_MODEL: WeakKeyDictionary[object, dict[Hashable, Any]] = WeakKeyDictionary()


def cached(model: object, key: Hashable, compute: Callable[[], Value]) -> Value:
    """The value for this model and key, computed on first use. It is freed with the model, so it must not hold it."""
    values = _BY_MODEL.setdefault(model, {})
    if key not in values:
        values[key] = compute()
    return cast(Value, values[key])
