"""The half-sweep, the logits, the residuals and the prior's passes, each against its plain NumPy version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.side import logits
from fastmc.factors.solvers.residuals import projected_residuals, residual_product
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.factors import pattern_rows, prior_passes
from fastmc.kernels.factors.logits import add_squared_terms
from support import dense_kernels
from support.random_problems import random_problem
from tests.kernels.comparing import WORKERS, assert_close, ranks, seeds


def check_half_sweep(users, items, rows, likelihood, step_size=1.0):
    mask, levels = dense_kernels.dense(rows)
    means, variances, shifts = dense_kernels.half_sweep(users, items, mask, levels, likelihood, step_size)
    for step in HalfSweep.newton_step, HalfSweep.newton_step_from_sums:
        side = users.grown(len(users))
        step(HalfSweep(side, items, rows, likelihood, WORKERS, step_size=step_size))
        assert_close(side.means, means)
        assert_close(side.variances, variances)
        assert_close(side.shifts, shifts)


@given(seeds, ranks, st.integers(1, 6), st.integers(1, 6), st.sampled_from([1.0, 1.55]))
def test_half_sweep(seed, rank, dislike_grades, like_grades, step_size):
    check_half_sweep(*random_problem(seed, rank, dislike_grades, like_grades), step_size)


@pytest.mark.parametrize("rank", [1, 14, 15, 30, 62, 255, 256])
@pytest.mark.parametrize("grades", [(1, 1), (3, 2)])
def test_half_sweep_at_the_edges_of_a_vector(rank, grades):
    check_half_sweep(*random_problem(rank, rank, *grades))


@pytest.mark.parametrize("shape", [(70, 12), (40, 3000)], ids=["short rows", "full batches"])
@pytest.mark.parametrize("rank", [14, 30])
def test_half_sweep_across_batches(shape, rank):
    check_half_sweep(*random_problem(rank, rank, 2, 3, shape))


@given(seeds, ranks)
def test_squared_terms(seed, rank):
    users, items, rows, _ = random_problem(seed, rank)
    sums = aligned_zeros(users.width)
    add_squared_terms(users.factors, items.factors, rows.row_numbers(), rows.columns, sums)
    assert_close(sums, ((users.means[rows.row_numbers()] * items.means[rows.columns]) ** 2).sum(axis=0))


@given(seeds, st.integers(1, 40))
def test_root_lengths(seed, n_rows):
    random = np.random.default_rng(seed)
    vectors = aligned_copy(random.normal(size=(n_rows, 64)) * (random.random((n_rows, 1)) < 0.8))
    weights = aligned_copy(random.random(64))
    expected = vectors * weights / np.sqrt(np.linalg.norm(vectors * weights, axis=1, keepdims=True) + 1e-12)
    pattern_rows.root_lengths(vectors, weights, vectors)
    assert_close(vectors, expected)


@given(seeds, ranks)
def test_projected_residuals(seed, rank):
    users, items, rows, likelihood = random_problem(seed, rank)
    random = np.random.default_rng(seed)
    bases = {side.kind: aligned_copy(random.normal(size=(len(side), 16))) for side in (users, items)}
    mask, levels = dense_kernels.dense(rows)
    residuals = mask * (likelihood.liked[levels] - expit(users.means @ items.means.T))
    expected = bases["user"].T @ residuals @ bases["item"]
    assert_close(projected_residuals(users, items, rows, likelihood.liked, bases, WORKERS), expected)


@given(seeds, ranks)
def test_pair_logits(seed, rank):
    users, items, _, _ = random_problem(seed, rank)
    user_rows, item_rows = np.indices((len(users), len(items)), np.uint32).reshape(2, -1)
    expected = np.reshape(dense_kernels.logits(users, items), (2, -1))
    assert_close(logits(users, items, user_rows, item_rows), expected)


@given(seeds, ranks)
def test_residual_product(seed, rank):
    users, items, rows, likelihood = random_problem(seed, rank, 2, 2)
    mask, levels = dense_kernels.dense(rows)
    x = aligned_copy(items.prior_means)
    product, loss = residual_product(users, items, rows, likelihood.liked, x, WORKERS)
    expected_product, expected_loss = dense_kernels.residual_product(users, items, mask, likelihood.liked[levels], x)
    assert_close(product, expected_product)
    assert loss == pytest.approx(expected_loss, rel=1e-5)


@given(seeds, ranks)
def test_prior_passes(seed, rank):
    side = random_problem(seed, rank)[1]
    random = np.random.default_rng(seed)
    expected_derivatives, *expected_sums, expected_tightness = dense_kernels.deviations(side)
    derivatives = aligned_zeros(*side.factors.shape)
    sums = aligned_zeros(2, side.width)
    tightness = side.tightness.copy()
    prior_passes.measure_deviations(
        side.factors, side.prior_means, side.prior_table, tightness, True, derivatives, sums
    )
    assert_close(derivatives, expected_derivatives)
    assert_close(sums, expected_sums)
    assert_close(tightness, expected_tightness)

    moves = aligned_copy(random.normal(size=side.prior_means.shape) * side.free)
    curvature = aligned_zeros(side.width)
    prior_passes.add_curvature(moves, derivatives, curvature)
    assert_close(curvature, (expected_derivatives[:, 1] * moves**2).sum(axis=0))

    step_sizes = aligned_copy(random.random(side.width))
    determined = expected_derivatives[:, 1] / dense_kernels.precisions(side)
    expected_prior_means = side.prior_means + step_sizes * moves
    expected_means = side.means + (1 - determined) * step_sizes * moves
    prior_passes.move_prior(moves, step_sizes, side.prior_means, derivatives)
    prior_passes.follow_prior(side.factors, side.prior_means, side.prior_table, side.tightness, derivatives)
    assert_close(side.prior_means, expected_prior_means)
    assert_close(side.means, expected_means)
