"""The kernels of the detector, UMA and the simulation, each beside plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fastmc import GS1MC, Ratings
from fastmc.attacks.signals.coherence import Coherence
from fastmc.attacks.tallies import catalogue_of, row_sums
from fastmc.factors.likelihood import Likelihood
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.attacks import admm_passes, crowds, leave_one_out, weighted_draws
from fastmc.kernels.factors.evidence import RowParameters
from fastmc.kernels.factors.likelihood_terms import CUT_ABOVE, CUT_BELOW, GRADE_SHARE, LIKED, SLOPE
from fastmc.kernels.linalg import sparse_products
from fastmc.runtime.workers import Workers
from support.random_problems import random_problem, random_rows
from tests.attacks.shops import shop

seeds = st.integers(0, 10**6)


def as_dense(rows, values):
    out = np.zeros((rows.n_rows, rows.n_columns))
    out[rows.row_numbers(), rows.columns] = values
    return out


def chances_of(users, items, rows, likelihood, item_counts):
    out, cells = aligned_zeros(2, rows.n_cells + 16), likelihood.rating_block(rows)._replace(graded=True)
    beliefs = RowParameters(users.factors, users.shifts), RowParameters(items.factors, items.shifts)
    leave_one_out.left_out_chances(cells, *beliefs, item_counts, out, aligned_zeros(4, 16), np.zeros(16, np.int32))
    return out[:, :-16]


@given(seed=seeds, width=st.sampled_from([16, 64, 80, 176]), rank=st.integers(0, 176))
def test_sparse_and_sampled_products(seed, width, rank):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 9, 31, 2)
    values, sampled = random.normal(size=(2, rows.n_cells)).astype(np.float32)
    left, right = (aligned_copy(random.normal(size=(count, width))) for count in (9, 31))
    left[:, rank:] = 0
    admm_passes.sampled_product(rows.indptr, rows.columns, left, right, min(rank, width), sampled)
    assert_allclose(sampled, (left @ right.T)[rows.row_numbers(), rows.columns], atol=1e-4)
    expected = left + as_dense(rows, values) @ right
    sparse_products.add_sparse_product(rows.indptr, rows.columns, values, right, left)
    assert_allclose(left, expected, atol=1e-4)


@given(seed=seeds)
def test_tallies(seed):
    random = np.random.default_rng(seed)
    rows, worth, weights = random_rows(random, 9, 31, 4), random.normal(size=4), random.random(31)
    with Workers(1) as workers:
        assert_allclose(row_sums(rows, worth, workers, weights), as_dense(rows, worth[rows.codes]) @ weights)
        histograms = catalogue_of(rows, np.array([0, 0, 1, 2], np.uint8), workers).histograms
    assert_array_equal(histograms[:, 0], as_dense(rows, rows.codes < 2).sum(axis=1))
    assert_array_equal(histograms.sum(axis=1), rows.counts)


@given(seed=seeds, n_columns=st.integers(3, 33))
def test_draws_follow_the_weights_without_repeats(seed, n_columns):
    random = np.random.default_rng(seed)
    weights, lots = random.integers(0, 5, n_columns), random.random(12)
    weights[:3] += 1
    drawn = np.full(12, -1)
    drawn[3] = n_columns - 1
    expected = drawn.copy()
    for cell in range(12):
        left = weights.copy()
        left[expected[cell - cell % 3 : cell]] = 0
        if expected[cell] < 0:
            expected[cell] = np.cumsum(left).searchsorted(lots[cell] * left.sum(), "right")
    weighted_draws.plant_tree(weights, tree := np.zeros(1 << n_columns.bit_length(), np.int64))
    weighted_draws.draw_distinct(np.arange(0, 13, 3), lots, weights, tree, drawn)
    assert_array_equal(drawn, expected)


@given(seed=seeds, rank=st.sampled_from([3, 20]), grades=st.tuples(st.integers(1, 4), st.integers(1, 4)))
def test_left_out_chances(seed, rank, grades):
    users, items, rows, likelihood = random_problem(seed, rank, *grades)
    u, i, level, counts = rows.row_numbers(), rows.columns, rows.codes, np.arange(1, 151)
    a, v, b, c = users.means[u], users.variances[u], items.means[i], items.variances[i]
    z, s = (a * b).sum(axis=1, dtype=float), ((a * a + v) * c + v * b * b).sum(axis=1, dtype=float)
    liked, slope, below, above = likelihood.table[[LIKED, SLOPE, CUT_BELOW, CUT_ABOVE]][:, level]
    shift = users.shifts[u, liked.astype(int)] + items.shifts[i, liked.astype(int)]

    def predicted(z, s, shift):
        kappa, of_grade = ((1 + np.pi / 8 * its) ** -0.5 for its in (s, slope**2 * s))
        return (
            kappa,
            expit(kappa * z),
            of_grade,
            *(expit(of_grade * (cut - slope * z - shift)) for cut in (below, above)),
        )

    kappa, p, of_grade, low, high = predicted(z, s, shift)
    r, w = low + high - 1, of_grade * (low * (1 - low) + high * (1 - high))
    weight = kappa * p * (1 - p) * (1 + (1 - kappa**2) * np.abs(kappa * z) / 4) + GRADE_SHARE * slope**2 * w
    d = 1 / (3 + rows.counts[u] / 8) + 1 / (3 + counts[i] / 8)
    s, d = s / np.maximum(1 - weight * s, 0.25), d / np.maximum(1 - w * d, 0.25)
    _, p, _, low, high = predicted(z - s * (liked - p + GRADE_SHARE * slope * r), s, shift - d * r)
    expected = [np.where(liked, p, 1 - p) * (high - low), p]
    assert_allclose(chances_of(users, items, rows, likelihood, counts), expected, atol=1e-4)


def test_left_out_chances_are_as_good_as_held_out_ones():
    train, test = Ratings.from_frame(shop()).split(0.1)
    estimator = GS1MC().fit(train)
    model, liked = estimator.model_, [its.to_frame().rating > 3 for its in (train, test)]
    left_out = chances_of(model.users.side, model.items.side, model.history, model.likelihood, train.by_item.counts)[1]
    predictions = left_out, estimator.predict_proba(test)[:, 1], estimator.predict_proba(train)[:, 1]
    ours, held_out, seen = (-np.log(np.where(y, p, 1 - p)).mean() for y, p in zip(liked * 2, predictions, strict=False))
    assert abs(ours - held_out) < (held_out - seen) / 3


@given(seed=seeds)
def test_the_sums_of_a_profile(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 12, 40, 3).take(np.arange(3, 12))
    rows = rows.take(np.flatnonzero(rows.counts))
    with Workers(1) as workers:
        catalogue = catalogue_of(rows.transposed(workers), np.arange(3, dtype=np.uint8), workers)
    chances, out = random.uniform(0.05, 0.95, (2, rows.n_cells)).astype(np.float32), np.zeros((rows.n_rows, 5))
    cells = Likelihood.from_counts(np.ones(3), 1).rating_block(rows)
    leave_one_out.weigh_profiles(cells, chances, catalogue, np.zeros(16, np.int64), out)
    for row, (start, stop) in enumerate(itertools.pairwise(rows.indptr)):
        items, levels, (given, like) = rows.columns[start:stop], rows.codes[start:stop], chances[:, start:stop]
        overall, bins, counts = catalogue.level_shares[levels], catalogue.bins[items], catalogue.counts[items]
        of_item = (catalogue.histograms[items, levels] - 1 + 5 * overall) / (counts + 4)
        p, of_item, overall = 0.98 * np.array([given, of_item, overall]) + 0.02 / 3
        pick = (np.bincount(bins)[bins] - 1 + 5 * catalogue.bin_shares[bins]) / (len(items) + 4)
        as_target = (1 + catalogue.bin_counts[bins] / (40 * pick * counts)) / 2 / p
        edit = ((levels == 2) * (1 - like) / (1 - like).sum() + (levels == 0) * like / like.sum()) / p / 2
        targets = [np.mean(as_target * (levels == level)) for level in (2, 0)]
        assert_allclose(
            out[row], [np.log(of_item / p).sum(), np.log(overall / p).sum(), *targets, edit.sum()], 1e-4, 1e-4
        )


@given(seed=seeds)
def test_relayed_beliefs_equal_those_of_stored_messages(seed):
    random = np.random.default_rng(seed)
    by_user = random_rows(random, 8, 11, 2)
    with Workers(1) as workers:
        sides = by_user, by_user.transposed(workers)
    rated, own = as_dense(by_user, 1), [random.normal(0, 2, count) for count in (8, 11)]
    ratios, totals, messages = [np.ones((8, 5)), np.ones((11, 5))], own[1], np.zeros((11, 8))
    ratios[1][:, 0] = np.exp(own[1])
    for step in range(1, 5):
        side, cavity = 1 - step % 2, np.exp(totals[:, None] - messages).T
        messages = np.log((0.8 * cavity + 0.2) / (0.05 * cavity + 0.95)) * (rated.T if side else rated)
        rows, out, totals = sides[side], np.empty(len(messages)), own[side] + messages.sum(axis=1)
        crowds.relay_beliefs(rows.indptr, rows.columns, ratios[side], ratios[1 - side], step, 0.8, 0.05, out)
        assert_allclose(own[side] + out, totals, atol=1e-9)
        ratios[side][:, step] = np.exp(totals)


@pytest.mark.parametrize(
    ("moments", "extremes", "runs"),
    [
        ([0, 300, 500, 501, 502, 503, 900], [0, 1, 1, 1, 1, 1, 1], [(2, 6)]),
        ([0, 500, 501, 502, 503, 504, 505], [0, 1, 1, 0, 1, 1, 2], [(1, 6)]),
        ([0, 1, 2, 3, 996, 997, 998, 999], [1] * 8, [(0, 4), (4, 8)]),
        ([0, 200, 400, 600, 800, 999], [1] * 6, []),  # no faster than usual
        ([5] * 13, [0] * 9 + [1] * 4, []),  # one moment has no order
    ],
)
def test_runs(moments, extremes, runs):
    keys, out = np.array(moments) << 2 | extremes, np.empty((9, 3), np.int64)
    count = crowds.find_runs(np.array([0, 0, len(keys)]), keys, 1, 999, 4, out)
    assert out[:count].tolist() == [[1, *run] for run in runs]


def test_coherence_is_a_standard_score_for_profiles_drawn_by_lot():
    ratings = Ratings.from_frame(shop(2000, 1500, choosiness=0))
    with Workers(1) as workers:
        catalogue = catalogue_of(ratings.by_item, np.arange(5, dtype=np.uint8), workers)
        z = Coherence.of(ratings, catalogue, 0, workers).z
    assert -0.6 < z.mean() < 0  # an item is not drawn twice
    assert z.std() == pytest.approx(1, abs=0.2)
