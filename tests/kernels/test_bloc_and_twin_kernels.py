"""The kernels of the general signals, each compared with plain NumPy."""

import itertools
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components

from fastmc import Ratings
from fastmc.attacks import blockwise
from fastmc.attacks.partners import seating_of
from fastmc.attacks.rating_statistics import item_statistics
from fastmc.attacks.submatrix import Submatrix
from fastmc.kernels.arrays import aligned_copy, aligned_empty
from fastmc.kernels.attacks import twin_search
from fastmc.kernels.attacks.class_sums import N_BINS, N_CLASSES, sum_classes
from fastmc.kernels.attacks.row_sums import cell_products
from fastmc.kernels.attacks.union_find import join_nodes, number_components
from fastmc.runtime.workers import Workers, spans
from support.random_problems import random_rows
from tests.kernels.comparing import WORKERS

seeds = st.integers(0, 10**6)


@given(seed=seeds)
def test_cell_products(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 9, 31, 2)
    left = aligned_copy(random.normal(size=(9, 48)))
    right = aligned_copy(random.normal(size=(31, 48)))
    products = np.empty(rows.n_cells, np.float32)
    cell_products(rows.indptr, rows.columns, left, right, 32, products)
    assert_allclose(products, (left[:, :32] @ right[:, :32].T)[rows.row_numbers(), rows.columns], atol=1e-4)


@given(seed=seeds)
def test_products_with_a_submatrix(seed):
    random = np.random.default_rng(seed)
    whole = random_rows(random, 9, 31, 2)
    dense = np.zeros((9, 31))
    dense[whole.row_numbers(), whole.columns] = 1
    rows = np.flatnonzero(random.random(9) < 0.6)
    columns = np.flatnonzero(random.random(31) < 0.6)
    x = aligned_copy(random.normal(size=(len(columns), 16)))
    scales = random.random(len(rows), np.float32)
    submatrix = Submatrix(whole, rows, columns, WORKERS)
    assert_array_equal(submatrix.counts(), dense[rows][:, columns].sum(axis=1))
    products = submatrix.sum_partners(x, scales, aligned_empty(len(rows), 16))
    assert_allclose(products, scales[:, None] * dense[rows][:, columns] @ x, atol=1e-5)


@given(seed=seeds, n_jobs=st.integers(1, 3))
def test_values_in_column_order(seed, n_jobs):
    rows = random_rows(np.random.default_rng(seed), 9, 31, 2)

    def places(block, _):
        return np.arange(rows.n_cells)[blockwise.cells_of(rows, block)]

    with Workers(n_jobs) as workers, mock.patch.object(blockwise, "small_blocks", return_value=spans(9, 2)):
        values = blockwise.in_column_order(places, np.uint32, rows, rows.transposed(workers), workers)
    assert_array_equal(values, np.argsort(rows.columns, kind="stable"))


@given(seed=seeds)
def test_components_of_edges_that_come_in_blocks(seed):
    random = np.random.default_rng(seed)
    edges = random.integers(40, size=(3, 2, 10))
    parents = np.arange(40)
    graph = np.zeros((40, 40))
    for starts, stops in edges:
        join_nodes(starts, stops, parents)
        graph[starts, stops] = 1
    components = np.empty_like(parents)
    number_components(parents, components)
    assert_array_equal(components, connected_components(graph, directed=False)[1])


def rates_at(item_odds, odds):
    return item_odds * odds / (1 + item_odds * odds)


def expected_rates(is_event, odds, prior_rate, prior_count):
    def excess(item_odds):
        return (rates_at(item_odds, odds) - is_event).sum() + prior_count * (rates_at(item_odds, 1) - prior_rate)

    return rates_at(brentq(excess, 1e-6, 1e6), odds)


@given(seed=seeds)
def test_class_sums(seed):
    random = np.random.default_rng(seed)
    indptr = np.array([0, 1, 9, 60])
    is_event = random.random(60) < random.random()
    odds = random.lognormal(size=60).astype(np.float32)
    bins = random.integers(N_BINS, size=(60, 2), dtype=np.uint8)
    prior_rates = random.uniform(0.01, 0.9, 3)
    prior_counts = random.uniform(1, 30, 3)
    sums = np.zeros((3, 3, 2, N_BINS), np.float32)
    sum_classes(indptr, is_event, odds, bins, prior_rates, prior_counts, sums)

    edges = np.arange(N_BINS)
    is_in_class = np.where(edges < N_CLASSES, bins[:, :, None] <= edges, bins[:, :, None] >= edges)
    for row, bounds in enumerate(itertools.pairwise(indptr)):
        cells = slice(*bounds)
        rates = expected_rates(is_event[cells], odds[cells], prior_rates[row], prior_counts[row])
        terms = np.array([np.ones(len(rates)), is_event[cells], rates])
        assert_allclose(sums[:, row], np.einsum("kc,ctb->ktb", terms, is_in_class[cells]), rtol=1e-3)


def random_seating(seed):
    """The levels of 40 users, with −1 for no rating, and their seats. The first three users are equal."""
    random = np.random.default_rng(seed)
    levels = np.where(random.random((40, 30)) < 0.3, random.integers(3, size=(40, 30)), -1)
    levels[3] = np.arange(30) % 3
    levels[:, 0] = random.integers(3, size=40)
    levels[:3] = np.where(np.arange(30) % 2, -1, random.integers(3, size=30))
    ratings = Ratings.from_matrix(np.where(levels < 0, np.nan, levels))
    codes = np.arange(3, dtype=np.uint8)
    histograms = item_statistics(ratings.by_item, codes, WORKERS).histograms
    return levels, seating_of(ratings, codes, histograms, seed, WORKERS)


@given(seed=seeds)
def test_each_rater_has_one_seat_among_those_of_its_level(seed):
    levels, seating = random_seating(seed)
    assert_array_equal(
        seating.seated_users[seating.item_indptr[seating.items] + seating.seats], np.nonzero(levels >= 0)[0]
    )
    for item, bounds in enumerate(itertools.pairwise(seating.item_indptr)):
        users = seating.seated_users[slice(*bounds)]
        assert_array_equal(levels[users, item], np.sort(levels[levels[:, item] >= 0, item]))


def dense_comparison(levels, user, partner):
    is_rated = levels >= 0
    counts = is_rated.sum(axis=0)
    chances = np.minimum(counts * max(is_rated[partner].sum() / is_rated.sum(), 1 / len(levels)), 1)
    level_shares = (levels == levels[user]).sum(axis=0) / counts
    is_shared = is_rated[user] & is_rated[partner]
    is_equal = is_shared & (levels[user] == levels[partner])

    def score(is_match, chances):
        shares = np.array(twin_search.COPIED_SHARES)[:, None]
        return max(np.log(1 - shares + shares * is_match / chances)[:, is_rated[user]].sum(axis=1).max(), 0)

    return [
        score(is_shared, chances),
        score(is_equal, chances * level_shares),
        is_shared.sum(),
        is_equal.sum(),
        partner,
    ]


@given(seed=seeds)
def test_comparisons_with_partners(seed):
    levels, seating = random_seating(seed)
    comparisons = np.zeros((6, twin_search.N_PARTNERS, 5))
    twin_search.compare_with_partners(seating, np.arange(6), twin_search.new_scratch(40, 30), comparisons)
    for user, of_user in enumerate(comparisons):
        for comparison in of_user[of_user[:, twin_search.N_SHARED] > 0]:
            assert_allclose(comparison, dense_comparison(levels, user, int(comparison[twin_search.PARTNER])), atol=1e-6)
    assert {1, 2} <= set(comparisons[0, :, twin_search.PARTNER])
