"""The kernels of the detector, UMA and the simulation, each compared with plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fastmc import GS1MC, Ratings
from fastmc.attacks.rating_statistics import item_statistics, row_sums
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.attacks.admm_passes import sampled_product
from fastmc.kernels.attacks.belief_propagation import sum_log_messages
from fastmc.kernels.attacks.burst_runs import EXTREME_BITS, HIGHEST, find_runs
from fastmc.kernels.attacks.leave_one_out import leave_one_out_probabilities
from fastmc.kernels.attacks.profile_ratios import profile_ratios
from fastmc.kernels.attacks.weighted_draws import draw_distinct, fenwick_tree
from fastmc.kernels.factors.evidence import RowParameters
from fastmc.kernels.factors.likelihood_terms import CUT_ABOVE, CUT_BELOW, GRADE_SHARE, LIKED, SLOPE
from fastmc.kernels.linalg import sparse_products
from fastmc.runtime.workers import Workers
from support.random_problems import random_problem, random_rows
from tests.attacks.shops import shop

seeds = st.integers(0, 10**6)


def as_dense(rows, values):
    matrix = np.zeros((rows.n_rows, rows.n_columns))
    matrix[rows.row_numbers(), rows.columns] = values
    return matrix


def leave_one_out(users, items, rows, likelihood, item_counts):
    user_parameters = RowParameters(users.factors, users.shifts)
    item_parameters = RowParameters(items.factors, items.shifts)
    return leave_one_out_probabilities(likelihood.rating_block(rows), user_parameters, item_parameters, item_counts)


@given(seed=seeds, width=st.sampled_from([16, 64, 80, 176]), rank=st.integers(0, 176))
def test_sparse_and_sampled_products(seed, width, rank):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 9, 31, 2)
    left = aligned_copy(random.normal(size=(9, width)))
    right = aligned_copy(random.normal(size=(31, width)))
    left[:, rank:] = 0
    sampled = np.full(rows.n_cells, np.nan, np.float32)
    sampled_product(rows.indptr, rows.columns, left, right, min(rank, width), sampled)
    assert_allclose(sampled, (left @ right.T)[rows.row_numbers(), rows.columns], atol=1e-4)

    values = random.normal(size=rows.n_cells).astype(np.float32)
    expected = left + as_dense(rows, values) @ right
    sparse_products.add_sparse_product(rows.indptr, rows.columns, values, right, left)
    assert_allclose(left, expected, atol=1e-4)


@given(seed=seeds)
def test_row_sums_and_histograms(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 9, 31, 4)
    values = random.normal(size=4)
    weights = random.random(31)
    with Workers(1) as workers:
        sums = row_sums(rows, values, workers, weights)
        histograms = item_statistics(rows, np.array([0, 0, 1, 2], np.uint8), workers).histograms
    assert_allclose(sums, as_dense(rows, values[rows.codes]) @ weights)
    assert_array_equal(histograms[:, 0], as_dense(rows, rows.codes < 2).sum(axis=1))
    assert_array_equal(histograms.sum(axis=1), rows.counts)


@given(seed=seeds, n_columns=st.integers(3, 33))
def test_draws_follow_the_weights_without_repeats(seed, n_columns):
    """Four rows of three cells. The second row's first column is given."""
    random = np.random.default_rng(seed)
    weights = random.integers(0, 5, n_columns)
    weights[:3] += 1
    uniforms = random.random(12)
    drawn = np.full(12, -1)
    drawn[3] = n_columns - 1

    expected = drawn.copy()
    for cell in np.flatnonzero(drawn < 0):
        remaining = weights.copy()
        remaining[expected[cell - cell % 3 : cell]] = 0
        expected[cell] = np.cumsum(remaining).searchsorted(uniforms[cell] * remaining.sum(), "right")
    draw_distinct(np.arange(0, 13, 3), uniforms, weights, fenwick_tree(weights), drawn)
    assert_array_equal(drawn, expected)


def moderation(variance):
    return (1 + np.pi / 8 * variance) ** -0.5


def logit_moments(users, items, rows):
    """The mean and the variance of each rating's logit."""
    user_means = users.means[rows.row_numbers()]
    user_variances = users.variances[rows.row_numbers()]
    item_means = items.means[rows.columns]
    item_variances = items.variances[rows.columns]
    variances = (user_means**2 + user_variances) * item_variances + user_variances * item_means**2
    return (user_means * item_means).sum(axis=1, dtype=float), variances.sum(axis=1, dtype=float)


@given(seed=seeds, rank=st.sampled_from([3, 20]), grades=st.tuples(st.integers(1, 4), st.integers(1, 4)))
def test_leave_one_out_probabilities(seed, rank, grades):
    users, items, rows, likelihood = random_problem(seed, rank, *grades)
    item_counts = np.arange(1, 151)
    user_rows = rows.row_numbers()
    liked, slope, cut_below, cut_above = likelihood.table[[LIKED, SLOPE, CUT_BELOW, CUT_ABOVE]][:, rows.codes]
    mean, variance = logit_moments(users, items, rows)
    shift = users.shifts[user_rows, liked.astype(int)] + items.shifts[rows.columns, liked.astype(int)]
    shift_variance = 1 / (3 + rows.counts[user_rows] / 8) + 1 / (3 + item_counts[rows.columns] / 8)

    def predict(mean, variance, shift):
        """P(like), and the probabilities of a grade below each of the two cuts."""
        kappa = moderation(slope**2 * variance)
        below = expit(kappa * (cut_below - slope * mean - shift))
        above = expit(kappa * (cut_above - slope * mean - shift))
        return expit(moderation(variance) * mean), below, above

    p_like, below, above = predict(mean, variance, shift)
    kappa = moderation(variance)
    like_weight = kappa * p_like * (1 - p_like) * (1 + (1 - kappa**2) * np.abs(kappa * mean) / 4)
    grade_residual = below + above - 1
    grade_weight = moderation(slope**2 * variance) * (below * (1 - below) + above * (1 - above))
    residual = liked - p_like + GRADE_SHARE * slope * grade_residual
    weight = like_weight + GRADE_SHARE * slope**2 * grade_weight

    variance /= np.maximum(1 - weight * variance, 0.25)
    shift_variance /= np.maximum(1 - grade_weight * shift_variance, 0.25)
    p_like, below, above = predict(mean - variance * residual, variance, shift - shift_variance * grade_residual)
    p_level = np.where(liked, p_like, 1 - p_like) * (above - below)
    assert_allclose(leave_one_out(users, items, rows, likelihood, item_counts), p_level, atol=1e-4)


def log_loss(ratings, p_like):
    return -np.log(np.where(ratings.to_frame().rating, p_like, 1 - p_like)).mean()


def test_the_leave_one_out_loss_is_close_to_the_held_out_loss():
    train, test = Ratings.from_frame(shop().assign(rating=shop().rating > 3)).split(0.1)
    estimator = GS1MC().fit(train)
    model = estimator.model_
    p_level = leave_one_out(model.users.side, model.items.side, model.history, model.likelihood, train.by_item.counts)
    held_out_loss = log_loss(test, estimator.predict_proba(test)[:, 1])
    training_loss = log_loss(train, estimator.predict_proba(train)[:, 1])
    assert abs(-np.log(p_level).mean() - held_out_loss) < (held_out_loss - training_loss) / 2.5


def ratios_of_one_profile(items, levels, p_level, statistics):
    """For three levels."""

    def with_noise(probabilities):
        return 0.98 * probabilities + 0.02 / 3

    p = with_noise(p_level)
    counts = statistics.counts[items]
    global_shares = statistics.level_shares[levels]
    item_shares = (statistics.histograms[items, levels] - 1 + 5 * global_shares) / (counts + 4)
    bins = statistics.bins[items]
    p_bin = (np.bincount(bins)[bins] - 1 + 5 * statistics.bin_shares[bins]) / (len(items) + 4)
    p_pick = p_bin * counts / statistics.bin_counts[bins]
    target_ratios = (1 + 1 / (len(statistics.counts) * p_pick)) / (2 * p)
    return [
        np.log(with_noise(item_shares) / p).sum(),
        np.log(with_noise(global_shares) / p).sum(),
        np.mean(target_ratios * (levels == 2)),
        np.mean(target_ratios * (levels == 0)),
    ]


@given(seed=seeds)
def test_profile_ratios(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 12, 40, 3).take(np.arange(3, 12))
    rows = rows.take(np.flatnonzero(rows.counts))
    with Workers(1) as workers:
        statistics = item_statistics(rows.transposed(workers), np.arange(3, dtype=np.uint8), workers)
    p_level = random.uniform(0.05, 0.95, rows.n_cells).astype(np.float32)
    ratios = profile_ratios(rows.indptr, rows.columns, rows.codes, p_level, statistics)
    for row, bounds in enumerate(itertools.pairwise(rows.indptr)):
        cells = slice(*bounds)
        expected = ratios_of_one_profile(rows.columns[cells], rows.codes[cells], p_level[cells], statistics)
        assert_allclose(ratios[row], expected, rtol=1e-4, atol=1e-4)


@given(seed=seeds)
def test_recomputed_messages_equal_stored_messages(seed):
    """Side 0 is the 8 users, and side 1 the 11 items. The items send first."""
    random = np.random.default_rng(seed)
    by_user = random_rows(random, 8, 11, 2)
    with Workers(1) as workers:
        sides = by_user, by_user.transposed(workers)
    own_log_ratios = [random.normal(0, 2, 8), random.normal(0, 2, 11)]
    ratios_by_step = [np.ones((8, 5)), np.ones((11, 5))]
    ratios_by_step[1][:, 0] = np.exp(own_log_ratios[1])
    log_ratios = own_log_ratios[1]
    log_messages = np.zeros((11, 8))
    for step in range(1, 5):
        side = 1 - step % 2
        rows = sides[side]
        cavity = np.exp(log_ratios[:, None] - log_messages).T  # without what the receiver had sent
        log_messages = np.log((0.8 * cavity + 0.2) / (0.05 * cavity + 0.95)) * as_dense(rows, 1)
        sums = np.empty(rows.n_rows)
        sum_log_messages(
            rows.indptr, rows.columns, ratios_by_step[side], ratios_by_step[1 - side], step, 0.8, 0.05, sums
        )
        assert_allclose(sums, log_messages.sum(axis=1), atol=1e-9)
        log_ratios = own_log_ratios[side] + log_messages.sum(axis=1)
        ratios_by_step[side][:, step] = np.exp(log_ratios)


@pytest.mark.parametrize(
    ("timestamps", "extremes", "runs"),
    [
        ([0, 300, 500, 501, 502, 503, 900], [0, 1, 1, 1, 1, 1, 1], [(2, 6)]),
        ([0, 500, 501, 502, 503, 504, 505], [0, 1, 1, 0, 1, 1, 2], [(1, 6)]),
        ([0, 1, 2, 3, 996, 997, 998, 999], [1] * 8, [(0, 4), (4, 8)]),
        ([0, 200, 400, 600, 800, 999], [1] * 6, []),  # no faster than usual
        ([5] * 13, [0] * 9 + [1] * 4, []),  # ratings with the same timestamp have no order
    ],
)
def test_runs(timestamps, extremes, runs):
    events = np.array(timestamps) << EXTREME_BITS | extremes
    indptr = np.array([0, 0, len(events)])  # the first item has no ratings
    out = np.empty((9, 3), np.int64)
    n_runs = find_runs(indptr, events, HIGHEST, 999, 4, out)
    assert out[:n_runs].tolist() == [[1, *run] for run in runs]
