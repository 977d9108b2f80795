"""The top-N kernel gives the lists of brute force, and stays inside its arrays whatever the numbers are."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit

from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.ranking.catalogue import pack_catalogue
from fastmc.kernels.ranking.edge_sums import Graph, WeightedHistories
from fastmc.kernels.ranking.group_scratch import ItemsOfQueries
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.ranking.scoring import ScoreRule, Scoring, pick_floor
from fastmc.kernels.ranking.selection import Search, select_top_items
from fastmc.runtime.workers import Workers
from support import dense_kernels
from support.random_problems import random_problem


def select(queries, item_vectors, users, items, rated, rule, lists, histories=None, scales=None, allowed=None):
    """Query q belongs to user q, who does not get the items in `rated`."""
    user_rows = np.arange(len(queries), dtype=np.uint32)
    depth = item_vectors.shape[1]
    rows = np.arange(len(items))
    with np.errstate(all="ignore"):
        catalogue = pack_catalogue(rows, len(rows), lambda rows: item_vectors[rows], depth, scales, Workers(1).map)
    blocked = ItemsOfQueries(rated.indptr, rated.columns, user_rows)
    scoring = Scoring.of(rule, user_rows, users.factors, items.grown(len(items) + 1).factors)
    vectors = aligned_copy(np.pad(queries, [(0, 0), (0, -depth % 16)]))
    search = Search(vectors, histories or WeightedHistories.none(len(queries)), blocked, blocked, scoring)
    select_top_items(search, catalogue, allowed, lists)


def random_edges(random, rated, n_channels):
    """The histories with their graphs, and the sum of the edges for each user and item."""
    shape = rated.n_rows, rated.n_columns
    weights = random.normal(size=(n_channels, rated.n_cells)).clip(0).astype(np.float32)
    graphs = []
    sums = np.zeros(shape)
    for channel in weights:
        edges = random.normal(0, 5, (shape[1], shape[1])) * (random.random((shape[1], shape[1])) < 0.02)
        matrix = csr_array(edges.astype(np.float32))
        graphs.append(Graph(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data))
        sums += csr_array((channel, rated.columns, rated.indptr), shape) @ edges
    return WeightedHistories.of(rated.indptr, rated.columns, weights, graphs), sums


def dense_scores(dots, users, items, rule):
    means, variances = dense_kernels.logits(users, items)
    logits = means * dense_kernels.moderation(variances)
    scores = {
        ScoreRule.DOT: dots,
        ScoreRule.DOT_TIMES_LIKE: dots.clip(pick_floor(len(items))) * expit(logits),
        ScoreRule.LIKE_LOGIT: logits,
    }
    return scores[rule]


@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([1, 3, 10, 200]),
    rule=st.sampled_from(ScoreRule),
    n_channels=st.sampled_from([0, 1, 4]),
    head_panels=st.sampled_from([1, 6, 256]),
    has_own_candidates=st.booleans(),
)
def test_the_lists_are_those_of_brute_force(seed, n, rule, n_channels, head_panels, has_own_candidates):
    users, items, rated, _ = random_problem(seed, 5, shape=(37, 150))
    random = np.random.default_rng(seed)
    if rule == ScoreRule.LIKE_LOGIT:
        queries = aligned_copy(users.means)
        item_vectors = items.means
        n_channels = 0
    else:
        queries = aligned_copy(random.normal(size=(37, 7)))
        item_vectors = aligned_copy(random.normal(size=(150, 7)) * random.lognormal(0, 2, (150, 1)))
    histories, edge_sums = random_edges(random, rated, n_channels)
    scales = random.random(150).astype(np.float32)
    scores = dense_scores(queries.astype(float) @ item_vectors.T + edge_sums * scales, users, items, rule)
    is_open = ~dense_kernels.dense(rated)[0]
    allowed = None
    if has_own_candidates:
        offered = csr_array(random.random(is_open.shape) < 0.3)
        rows = np.arange(37, dtype=np.uint32)
        allowed = ItemsOfQueries(offered.indptr.astype(np.int64), offered.indices.astype(np.uint32), rows)
        is_open &= offered.toarray()
    scores[~is_open] = -np.inf

    lists = TopLists.empty(37, n)
    with mock.patch("fastmc.kernels.ranking.group_scratch.HEAD_PANELS", head_panels):
        select(queries, item_vectors, users, items, rated, rule, lists, histories, scales, allowed)

    assert_array_equal(lists.lengths, np.minimum(n, is_open.sum(axis=1)))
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
