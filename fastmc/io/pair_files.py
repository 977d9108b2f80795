"""Files of user and item pairs that are yet to be read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from fastmc.data.columns import PAIR, Request
from fastmc.data.conventions import Conventions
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

    def request(self, conventions: Conventions) -> Request:
        return replace(conventions.request(PAIR), named=self.columns)

    def table(self, conventions: Conventions, workers: Workers) -> Table:
        """The two columns, named "user" and "item"."""
        table, _ = read_table(self.paths, self.request(conventions), self.dialect, workers)
        return replace(table, names=PAIR)
