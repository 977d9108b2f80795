"""The top-N kernel gives the lists of brute force, and stays inside its arrays whatever the numbers are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.ranking.catalogue import pack_catalogue
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.ranking.selection import BlockedItems, ScoreRule, pick_floor, select_top_items
from fastmc.runtime.workers import Workers
from support import dense_kernels
from support.random_problems import random_problem


def select(queries, item_vectors, users, items, rated, rule, lists):
    """Query q belongs to user q, who does not get the items in `rated`."""
    user_rows = np.arange(len(queries), dtype=np.uint32)
    depth = item_vectors.shape[1]
    with np.errstate(all="ignore"):
        catalogue = pack_catalogue(np.arange(len(items)), lambda rows: item_vectors[rows], depth, Workers(1).map)
    blocked = BlockedItems(rated.indptr, rated.columns, user_rows)
    like_factors = users.factors, items.grown(len(items) + 1).factors
    select_top_items(queries, user_rows, catalogue, (blocked, blocked), rule, like_factors, lists)


def dense_scores(queries, item_vectors, users, items, rule):
    means, variances = dense_kernels.logits(users, items)
    logits = means * dense_kernels.moderation(variances)
    dots = queries.astype(float) @ item_vectors.T
    scores = {
        ScoreRule.DOT: dots,
        ScoreRule.DOT_TIMES_LIKE: dots.clip(pick_floor(len(items))) * expit(logits),
        ScoreRule.LIKE_LOGIT: logits,
    }
    return scores[rule]


@given(st.integers(0, 2**32), st.integers(1, 200), st.sampled_from(ScoreRule))
def test_the_lists_are_those_of_brute_force(seed, n, rule):
    users, items, rated, _ = random_problem(seed, 5, shape=(37, 150))
    if rule == ScoreRule.LIKE_LOGIT:
        queries = aligned_copy(users.means)
        item_vectors = items.means
    else:
        random = np.random.default_rng(seed)
        queries = aligned_copy(random.normal(size=(37, 7)))
        item_vectors = aligned_copy(random.normal(size=(150, 7)) * random.lognormal(0, 2, (150, 1)))
    scores = dense_scores(queries, item_vectors, users, items, rule)
    is_rated, _ = dense_kernels.dense(rated)
    scores[is_rated] = -np.inf

    lists = TopLists.empty(37, n)
    select(queries, item_vectors, users, items, rated, rule, lists)

    assert_array_equal(lists.lengths, np.minimum(n, 150 - rated.counts))
    for user, length in enumerate(lists.lengths):
        listed = lists.items[user, :length]
        best_scores = -np.sort(-scores[user])[:length]
        assert len(set(listed)) == length
        # Only scores that float32 cannot tell apart may change places.
        assert_allclose(scores[user, listed], best_scores, rtol=2e-6, atol=2e-5)
        assert_allclose(lists.scores[user, :length], scores[user, listed], rtol=2e-3, atol=2e-4)


N_QUERIES = 3  # so 13 lanes stay unused
N_ITEMS = 50
LIST_LENGTH = 5


def lists_with_a_wild_value(rule, wild_array=None, value=0.0):
    """16 lists, of which the kernel is given the first three. `value` goes into row 2 of one of its inputs."""
    users, items, rated, _ = random_problem(0, 5, shape=(16, N_ITEMS))
    arrays = {
        "queries": aligned_copy(users.means[:N_QUERIES]),
        "catalogue": aligned_copy(items.means),
        "users": users.factors,
        "items": items.factors,
    }
    if wild_array is not None:
        arrays[wild_array][2, ..., 0] = value
    lists = TopLists.empty(16, LIST_LENGTH)
    select(arrays["queries"], arrays["catalogue"], users, items, rated, rule, lists.part(slice(N_QUERIES)))
    return lists


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e21])
@pytest.mark.parametrize("wild_array", ["queries", "catalogue", "users", "items"])
@pytest.mark.parametrize("rule", ScoreRule)
def test_a_wild_number_touches_nothing_outside_the_lists(rule, wild_array, value):
    lists = lists_with_a_wild_value(rule, wild_array, value)
    assert not any(array[N_QUERIES:].any() for array in lists)
    assert lists.lengths.max() <= LIST_LENGTH
    assert lists.items.max() < N_ITEMS
    assert not np.isnan(lists.scores).any()
    if wild_array in ("queries", "users"):
        assert_array_equal(lists.items[:2], lists_with_a_wild_value(rule).items[:2])
