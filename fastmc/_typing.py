"""Type aliases that all layers share, and the names of the two sides."""

from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
Kind = Literal["user", "item"]
KINDS: tuple[Kind, Kind] = "user", "item"
