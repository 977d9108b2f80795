"""Files of user and item pairs that are yet to be read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from fastmc.data.columns import PAIR, Request
from fastmc.data.conventions import TableHabits
from fastmc.data.tables import Table
from fastmc.io.readers.input_paths import Paths
from fastmc.io.readers.reading import read_table
from fastmc.io.readers.source import Dialect
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class PairFiles:
    """The files, and what the caller says about them."""

    paths: Paths
    columns: Mapping[str, Hashable | None] = field(default_factory=dict)  # by role
    dialect: Dialect = field(default_factory=Dialect)

    def request(self, conventions: TableHabits) -> Request:
        return replace(conventions.pair_request(), named=self.columns)

    def table(self, conventions: TableHabits, workers: Workers) -> Table:
        """The two columns, named "user" and "item"."""
        table, _ = read_table(self.paths, self.request(conventions), self.dialect, workers)
        return replace(table, names=PAIR)
