"""The ratings of some items, as the search for blocs reads them."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows


class Raters(NamedTuple):
    """Each array but the first has one entry for each rating. They are int64, so that they index without a copy."""

    indptr: Array
    places: Array  # among the cells by item, in ascending order
    users: Array
    items: Array
    codes: Array

    @classmethod
    def of(cls, by_item: ReadableRows, items: Array) -> "Raters":
        """The items are in ascending order."""
        indptr, places = by_item.places_of(items)
        are_adjacent = places[-1] - places[0] < len(places)
        users, codes = by_item.cells(slice(int(places[0]), int(places[-1]) + 1) if are_adjacent else places)
        return cls(indptr, places, users.astype(np.int64), items.repeat(np.diff(indptr)), codes.astype(np.int64))
