"""The sorted ratings, and what is known about where they came from."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol

from fastmc._typing import Array
from fastmc.data.columns import PAIR
from fastmc.data.ids import IdMap
from fastmc.data.meaning import Meaning
from fastmc.data.rows import ReadableRows


class Sliceable(Protocol):
    """An array, or a file that is read when it is sliced."""

    def __getitem__(self, places: slice | Array, /) -> Array: ...


@dataclass(frozen=True)
class RatingCells:
    """Ratings in order of user and item, each pair once."""

    users: IdMap
    items: IdMap
    by_user: ReadableRows
    values: Array  # ascending; a cell's code is an index into it
    labels: Array | None = None  # the caller's dislike and like, if there were just two values
    words: list[str] | None = None  # a word for each value, if the input held words of a scale
    time_column: Sliceable | None = None  # a time for each cell
    time_unit: str | None = None  # if the times were dates, what they count since 1970 in UTC: "s", "ns", ...
    time_error: str = ""  # why a time column could not be read; the message may name a file
    is_random_part: bool = False  # of a random split, so that the other ratings lie among these in time
    day_first: bool | None = None  # whether dates such as 01/02/2024 began with the day, if there were such
    names: tuple[Hashable, Hashable] = PAIR  # of the id columns
    other_names: dict[str, str] = field(default_factory=dict)  # of the rating, count and time columns, by role
    n_repeated: int = 0
    n_empty: int = 0
    origin: str = ""  # the file, sheet and columns, only to be shown
    meaning: Meaning = field(default_factory=Meaning)  # the codes by which the input became `values`

    @property
    def ends(self) -> tuple[float, float] | None:
        """The ends of a scale of words. They hold even if some of the words are absent."""
        if self.meaning.levels is not None:
            return 1, len(list(self.meaning.levels))
        return (0, 1) if self.words and not self.meaning.synonyms else None

    @property
    def is_implicit(self) -> bool:
        """Whether the values count each pair's clicks. Its time is then that of the latest."""
        return self.meaning.is_implicit

    @property
    def has_times(self) -> bool:
        return self.time_column is not None

    @property
    def times(self) -> Array | None:
        """The time of each cell. For a store, this reads the whole file."""
        return None if self.time_column is None else self.time_column[:]

    @property
    def why_no_times(self) -> str:
        """A message for a job that needs times, where there are none."""
        return self.time_error or "These ratings have no time column. Name one with time= (--time)."
