"""The kernels of the pick model, against dense NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastmc.data.rows import SparseRows
from fastmc.factors.history import Times
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.picks.edge_terms import add_candidate_terms
from fastmc.kernels.picks.neighbours import PlainRows
from fastmc.picks.events import Events
from fastmc.picks.graph_source import item_space
from fastmc.picks.graphs import NearbyPicks, SharedUsers
from fastmc.picks.sequences import channel_weights, latest_sequences
from fastmc.picks.spectrum import Spectrum
from fastmc.picks.table import PickTable
from fastmc.picks.trend import Trend
from fastmc.runtime.workers import Workers
from support import dense_picks

WORKERS = Workers(1)
SEEDS = st.integers(0, 2**32)


def events_of(is_picked, times):
    matrix = csr_array(is_picked)
    rows = SparseRows(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.uint32),
        np.zeros(matrix.nnz, np.uint8),
        is_picked.shape[1],
    )
    return Events(rows, Times(times[is_picked]))


def random_table(seed, shape=(40, 50)):
    random = np.random.default_rng(seed)
    is_picked = random.random(shape) < np.outer(random.random(shape[0]), random.random(shape[1]))
    times = random.random(shape)
    return is_picked, times, events_of(is_picked, times)


def source_and_sums(seed, is_in_time, min_users=1):
    """A graph's source, its table, its two sums for each pair of items, and the number of users behind them."""
    is_picked, times, events = random_table(seed)
    table = PickTable.of(events.rows, WORKERS)
    if is_in_time:
        source = NearbyPicks(table, latest_sequences(events, WORKERS), min_users, WORKERS)
        return source, table, *dense_picks.nearby_sums(is_picked, times)
    return SharedUsers(table, min_users), table, *dense_picks.shared_sums(is_picked, table.user_weights)


def dense_sums(rows):
    shape = (len(rows.indptr) - 1,) * 2
    return np.array([csr_array((sums, rows.columns, rows.indptr), shape).toarray() for sums in rows.sums.T])


@given(SEEDS, st.booleans(), st.sampled_from([1, 5]), st.sampled_from([1, 32]))
def test_a_row_holds_the_largest_edges_that_have_enough_users(seed, is_in_time, min_users, edges_per_pick):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastmc.picks.graphs._EDGES_PER_PICK", [edges_per_pick])
        source, table, sums, n_users = source_and_sums(seed, is_in_time, min_users)
    found = dense_sums(source.raw_rows(np.arange(50), WORKERS))

    is_kept = found.any(axis=0)
    is_possible = n_users >= min_users
    assert_allclose(found, sums * is_kept, rtol=1e-5)
    assert not (is_kept & ~is_possible).any()
    assert_array_equal(is_kept.sum(axis=1), np.minimum(is_possible.sum(axis=1), edges_per_pick * table.item_counts))
    keys = sums.sum(axis=0) * table.dampings**0.9 * is_possible
    assert (np.where(is_kept, keys, np.inf).min(axis=1) >= 0.98 * (keys * ~is_kept).max(axis=1)).all()


@pytest.mark.parametrize(("n_items", "window"), [(2000, 1000), (1_500_000, 125)])
def test_a_long_history_adds_only_the_nearest_items(n_items, window):
    is_picked = np.ones((1, n_items), bool)
    table = PickTable.of(events_of(is_picked, is_picked * 1.0).rows, WORKERS)
    rows = SharedUsers(table, 1).raw_rows(np.array([n_items - 1]), WORKERS)
    assert rows.columns.min() == n_items - window
    assert_allclose(rows.sums[:, 0], table.user_weights[0])


@given(SEEDS, st.booleans())
def test_edges_and_candidates_get_the_same_terms(seed, is_in_time):
    source, table, _, _ = source_and_sums(seed, is_in_time)
    random = np.random.default_rng(seed)
    space = item_space(aligned_copy(random.normal(size=(50, 64))), table.dampings)
    raw = source.raw_rows(np.arange(50), WORKERS)
    terms = dense_picks.edge_terms(dense_sums(raw), space.vectors, table.dampings, is_in_time)

    weights = random.normal(size=(3, 7))
    graphs = source.weighted_rows(np.arange(50), space, weights, WORKERS)
    assert_allclose([dense_picks.dense_graph(graph) for graph in graphs], np.tensordot(weights, terms, 1), atol=1e-4)

    rows = table.by_user
    cell_weights = random.random((1, rows.n_cells), np.float32)
    candidates = np.argsort(random.random((40, 50)))[:, :9].astype(np.uint32)
    found = np.zeros((40, 9, 1, 7), np.float32)
    scratch = np.zeros(50, np.uint8), np.empty(10, np.uintp)
    add_candidate_terms(
        PlainRows(rows.indptr, rows.columns), cell_weights, candidates, raw, is_in_time, space, scratch, found
    )
    expected = csr_array((cell_weights[0], rows.columns, rows.indptr), (40, 50)).toarray() @ terms
    assert_allclose(found[:, :, 0].transpose(2, 0, 1), np.take_along_axis(expected, candidates[None], 2), atol=1e-3)


@pytest.mark.parametrize("core_items", [1000, 150])
def test_the_spectrum_is_that_of_the_damped_table(monkeypatch, core_items):
    monkeypatch.setattr("fastmc.picks.spectrum._CORE_ITEMS", core_items)
    is_picked, _, events = random_table(0, (100, 200))
    table = PickTable.of(events.rows, WORKERS)
    spectrum = Spectrum.of(table, 0, WORKERS)
    _, strengths, axes = np.linalg.svd(np.sqrt(table.user_weights)[:, None] * is_picked * table.dampings)
    assert_allclose(spectrum.eigenvalues[:10], strengths[:10] ** 2, rtol=0.01 if core_items > 200 else 0.25)
    assert_allclose(np.abs(spectrum.vectors[:, 0]), strengths[0] * np.abs(axes[0]), atol=0.01)


def test_picks_of_one_moment_share_their_weights():
    events = events_of(np.ones((1, 3), bool), np.array([[5.0, 1.0, 5.0]]))
    weights = channel_weights(events.block(slice(0, 1)), np.ones(3, np.float32), with_order=True)
    assert_allclose(weights[2], 0.3 * np.array([0.9, 0.64, 0.9]), rtol=1e-6)


@given(SEEDS)
def test_a_trend_weighs_picks_by_their_age(seed):
    is_picked, times, events = random_table(seed)
    decayed = (is_picked * np.exp(-3 * (times[is_picked].max() - times))).sum(axis=0)
    recency = (decayed * is_picked.sum() / decayed.sum() + 5) / (is_picked.sum(axis=0) + 5)
    assert_allclose(Trend(rate=3, power=0.7).factors(events, WORKERS), recency**0.7, rtol=1e-4)
