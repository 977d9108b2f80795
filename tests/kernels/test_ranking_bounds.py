"""The ranking kernel stays inside its arrays, whatever the numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.ranking import selection
from fastmc.ranking.top_n import catalogue_of
from fastmc.runtime.workers import Workers
from support.random_problems import random_problem

N_QUERIES, N_ITEMS, N = 3, 50, 5  # 13 lanes stay unused


def ranked(ranked_by, spoiled=None, value=0.0):
    """Lists for 16 queries, of which the kernel is given the first three. `value` goes into row 2 of one array."""
    users, items, rated, _ = random_problem(0, 5, shape=(16, N_ITEMS))
    arrays = {"queries": aligned_copy(users.means), "catalogue": aligned_copy(items.means)}
    arrays |= {"users": users.factors, "items": items.factors}
    if spoiled:
        arrays[spoiled][2, ..., 0] = value
    with np.errstate(all="ignore"):
        catalogue = catalogue_of(arrays["catalogue"], np.arange(N_ITEMS), 1, Workers(1))
    rows = np.arange(16, dtype=np.uint32)[:N_QUERIES]
    exclusions = [selection.Exclusions(rated.indptr, rated.columns, rows)] * 2
    lists = selection.Lists.empty(16, N)
    given = selection.Lists(*(array[:N_QUERIES] for array in lists))
    scratch = selection.Scratch.of(16, N_ITEMS)
    queries = arrays["queries"][:N_QUERIES]
    selection.top_items(queries, rows, users.factors, items.factors, catalogue, *exclusions, ranked_by, given, scratch)
    return lists


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e21])
@pytest.mark.parametrize("spoiled", ["queries", "catalogue", "users", "items"])
@pytest.mark.parametrize("ranked_by", [selection.PICK_AND_LIKE, selection.LIKE, selection.PRODUCT])
def test_a_wild_number_touches_nothing_outside_the_lists(ranked_by, spoiled, value):
    lists = ranked(ranked_by, spoiled, value)
    assert not any(array[N_QUERIES:].any() for array in lists)
    assert lists.lengths.max() <= N
    assert lists.items.max() < N_ITEMS
    assert not np.isnan(lists.scores).any()
    if spoiled in ("queries", "users"):
        assert_array_equal(lists.items[:2], ranked(ranked_by).items[:2])
