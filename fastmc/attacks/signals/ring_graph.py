"""The graph in which rings are looked for. Its edges are read from the ratings at each use, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import small_blocks
from fastmc.data.rows import ReadableRows
from fastmc.kernels.attacks.union_find import join_nodes, number_components


class Edges(NamedTuple):
    """Each array has one entry for each edge."""

    users: Array
    items: Array
    codes: Array


@dataclass(frozen=True)
class RingGraph:
    """The nodes are the users, and then the items. The edges are the agreeing ratings between likely members."""

    by_user: ReadableRows
    agrees: Array  # a mask of the rating values
    is_member_user: Array
    is_member_item: Array

    def edges(self, user_mask: Array | bool = True) -> Iterator[Edges]:
        """The edges of these users, in blocks."""
        members = np.flatnonzero(self.is_member_user & user_mask)
        for block in small_blocks(self.by_user.counts[members]):
            rows = self.by_user.take(members[block])
            is_edge = self.is_member_item[rows.columns] & self.agrees[rows.codes]
            users = members[block].repeat(rows.counts)
            yield Edges(users[is_edge], rows.columns[is_edge].astype(np.int64), rows.codes[is_edge])

    def components_and_degrees(self) -> tuple[Array, Array]:
        """For each node: the number of its connected component, and its number of edges."""
        n_users = self.by_user.n_rows
        parents = np.arange(n_users + self.by_user.n_columns)
        degrees = np.zeros_like(parents)
        for users, items, _ in self.edges():
            join_nodes(users, n_users + items, parents)
            np.add.at(degrees, users, 1)
            np.add.at(degrees, n_users + items, 1)
        components = np.empty_like(parents)
        number_components(parents, components)
        return components, degrees

    def count_edges_to(self, item_mask: Array) -> Array:
        """For each user, the number of its edges that lead to these items."""
        counts = np.zeros(self.by_user.n_rows, np.int64)
        for users, items, _ in self.edges():
            np.add.at(counts, users[item_mask[items]], 1)
        return counts
