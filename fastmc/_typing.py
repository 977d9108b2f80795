"""Type aliases that all layers share."""

from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Kind = Literal["user", "item"]
