"""Tells the real account that a farm has copied from its copies, so that it is not blamed for them."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from fastmc._typing import Array
from fastmc.attacks.blockwise import small_blocks
from fastmc.attacks.context import SignalContext

# An account belongs to a partner's family if this share of its ratings, and at least this many, equal the partner's.
_FAMILY_SHARE = 0.5
_MIN_EQUAL = 8
_MIN_FAMILY = 3  # of two accounts, either could be the copy


def find_originals(context: SignalContext, is_suspect: Array) -> Array:
    """The rows of the accounts that suspects have copied. A family of alike accounts has at most one."""
    families = _families(context, is_suspect).sort_values(kind="stable")
    _, first_members = np.unique(families, return_index=True)
    bounds = np.append(first_members, len(families))
    n_ratings = np.add.reduceat(context.ratings.by_user.counts[families.index], first_members)
    originals = [np.zeros(0, np.int64)]
    for block in small_blocks(n_ratings):
        originals.append(_originals_of(context, families.iloc[bounds[block.start] : bounds[block.stop]]))
    return np.concatenate(originals)


def _originals_of(context: SignalContext, families: "pd.Series[int]") -> Array:
    cells = _cells_of(context, families)
    # What the copies have added is the surer sign, because times can be forged.
    originals = pd.concat([_without_the_additions(cells), _long_before_the_others(cells)])
    return originals.drop_duplicates("family")["user"].to_numpy(np.int64)


def _families(context: SignalContext, is_suspect: Array) -> "pd.Series[int]":
    """By user: the family of each suspect that is much like its partners, and of those partners."""
    partners = context.partners
    suspects = np.flatnonzero(is_suspect)
    min_equal = np.maximum(_FAMILY_SHARE * context.ratings.by_user.counts[suspects], _MIN_EQUAL)
    with_first = suspects[partners.n_equal[suspects] >= min_equal]
    with_second = suspects[partners.n_second_equal[suspects] >= min_equal]
    ends = np.concatenate([with_first, with_second, partners.closest[with_first], partners.second_closest[with_second]])
    users, nodes = np.unique(ends, return_inverse=True)
    starts, stops = np.split(nodes, 2)
    graph = scipy.sparse.coo_array((np.ones(len(starts), bool), (starts, stops)), (len(users), len(users)))
    _, families = connected_components(graph, directed=False)
    is_large = np.bincount(families)[families] >= _MIN_FAMILY
    return pd.Series(families[is_large], users[is_large])


def _cells_of(context: SignalContext, families: "pd.Series[int]") -> pd.DataFrame:
    """The members' ratings that at least half of their family has too."""
    by_user = context.ratings.by_user
    users = families.index.to_numpy()
    _, places = by_user.places_of(users)
    items, codes = by_user.cells(places)
    members = pd.DataFrame({"user": users, "family": families.to_numpy()})
    members["n_members"] = members.groupby("family")["user"].transform("size")
    cells = members.loc[members.index.repeat(by_user.counts[users])].reset_index(drop=True)
    cells = cells.assign(item=items, level=context.levels[codes], time=np.nan)
    cells["is_extreme"] = cells["level"].isin([0, context.levels.max()])
    times = context.ratings.cells.time_column
    if context.timeline is not None and times is not None:
        cells["time"] = context.timeline.repaired(times[places])
    cells["n_holders"] = cells.groupby(["family", "item", "level"])["user"].transform("size")
    return cells.query("2 * n_holders >= n_members")


def _without_the_additions(cells: pd.DataFrame) -> pd.DataFrame:
    """The only member that has all the common ratings, except for extreme ones that every other member has."""
    cells = cells.assign(is_added=cells["is_extreme"] & (cells["n_holders"] == cells["n_members"] - 1))
    cells["is_copied"] = ~cells["is_added"]
    columns = ["is_added", "is_copied"]
    of_members = cells.groupby(["family", "user"])[columns].sum().reset_index()
    of_families = cells.drop_duplicates(["family", "item", "level"]).groupby("family")[columns].sum()
    n_missing = of_families.loc[of_members["family"]].to_numpy() - of_members[columns].to_numpy()
    n_added_missing, n_copied_missing = n_missing.T
    candidates: pd.DataFrame = of_members[(n_added_missing > 0) & (n_copied_missing == 0)]
    return candidates.drop_duplicates("family", keep=False)[["family", "user"]]


def _long_before_the_others(cells: pd.DataFrame) -> pd.DataFrame:
    """The first member, if it leads the second by more than the second leads the last."""
    members = cells.groupby(["family", "user"])["time"].median().reset_index().dropna()
    members = members.sort_values("time", kind="stable")
    times = members.groupby("family")["time"]
    next_times = times.shift(-1)
    is_far_ahead = next_times - members["time"] > times.transform("max") - next_times
    is_first = (times.cumcount() == 0) & (times.transform("size") >= _MIN_FAMILY)
    return members.loc[is_first & is_far_ahead, ["family", "user"]]
