"""A fast engine for like/dislike data."""

from fastmc.data.ratings import Ratings
from fastmc.errors import InputError

__all__ = ["InputError", "Ratings"]
