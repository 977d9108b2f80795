"""Each kernel against its plain NumPy version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fastmc.data.rows import SparseRows
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.side import logits
from fastmc.factors.solvers.residuals import residual_product
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.compiler import inlined
from fastmc.kernels.factors import prior_passes
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.kernels.simd.elementwise import clamped_exp
from fastmc.kernels.simd.vector import load, store
from fastmc.linalg import column_moments, inner, scaled, sum_partners, times
from fastmc.runtime.workers import Workers
from support import dense_kernels
from support.random_problems import random_problem, random_rows

WORKERS = Workers(1)
seeds, ranks = st.integers(0, 2**32), st.integers(1, 70)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=2e-3, atol=2e-4)


def test_exp_and_sigmoid_are_exact_to_float32():
    import numba

    @inlined
    def both(x, out, at):
        store(out, at, clamped_exp(load(x, at)))
        store(out, len(x) + at, sigmoid(load(x, at)))

    @numba.njit(fastmath={"reassoc", "contract", "nsz", "arcp"})
    def apply(x, out):
        for at in range(0, len(x), 16):
            both(x, out, at)

    x = np.append(np.linspace(-30, 30, 1596), [-np.inf, -1e9, 1e9, np.inf]).astype(np.float32)
    out = np.empty((2, len(x)), np.float32)
    apply(x, out)
    clamped = x.clip(-30, 30).astype(float)
    assert_allclose(out, [np.exp(clamped), expit(clamped)], rtol=3e-6)


def check_half_sweep(users, items, rows, likelihood, stride):
    expected = dense_kernels.half_sweep(users, items, *dense_kernels.dense(rows), likelihood, stride)
    HalfSweep(users, items, rows, likelihood, WORKERS, step_size=stride).newton_step()
    for actual, wanted in zip((users.means, users.variances, users.shifts), expected, strict=True):
        close(actual, wanted)


@given(seeds, ranks, st.integers(1, 6), st.integers(1, 6), st.sampled_from([1.0, 1.55]))
def test_half_sweep(seed, rank, dislike_grades, like_grades, stride):
    check_half_sweep(*random_problem(seed, rank, dislike_grades, like_grades), stride)


@pytest.mark.parametrize("rank", [1, 14, 15, 30, 62, 255, 256])
@pytest.mark.parametrize("grades", [(1, 1), (3, 2)])
def test_half_sweep_at_the_edges_of_a_vector(rank, grades):
    check_half_sweep(*random_problem(rank, rank, *grades), 1.0)


@given(seeds, ranks)
def test_pair_logits(seed, rank):
    users, items, _, _ = random_problem(seed, rank)
    pairs = np.indices((len(users), len(items)), np.uint32).reshape(2, -1)
    close(logits(users, items, *pairs), np.reshape(dense_kernels.logits(users, items), (2, -1)))


@given(seeds, st.integers(1, 9))
def test_sum_partners(seed, n_vectors):
    rows = random_problem(seed, 1)[2]
    x = aligned_copy(np.random.default_rng(seed).normal(size=(rows.n_columns, 16 * n_vectors)))
    close(sum_partners(rows, x, WORKERS), dense_kernels.dense(rows)[0] @ x)


@given(seeds, st.sampled_from([1, 15, 16, 100, 9000]), st.integers(1, 4), st.integers(1, 4))
def test_dense_products(seed, n_rows, depth, width):
    random = np.random.default_rng(seed)
    shapes = (n_rows, 16 * depth), (n_rows, 16 * width), (16 * depth, 16 * width)
    tall, other, small = (aligned_copy(random.normal(size=shape) / 4) for shape in shapes)
    close(times(tall, small, WORKERS), tall.astype(float) @ small)
    close(inner(tall, other, WORKERS), tall.T.astype(float) @ other)
    close(inner(tall, other, WORKERS, 16), tall.T.astype(float) @ other[:, :16])
    close(scaled(tall, other[:, 0].copy(), WORKERS), tall * other[:, :1])
    close(column_moments(tall + 5, WORKERS), [tall.mean(axis=0, dtype=float) + 5, tall.var(axis=0, dtype=float)])
    dense_products.subtract_multiples(out := tall.copy(), tall * tall, 0.5, tall + 1, 3.0)
    close(out, tall - 0.5 * tall * tall - 3 * (tall + 1))


@given(seeds)
def test_centred_sums_and_products(seed):
    users, items, rows, likelihood = random_problem(seed, 14, 2, 2)
    (mask, levels), x = dense_kernels.dense(rows), aligned_copy(items.means)
    centred = mask * (likelihood.liked[levels] - items.tightness)
    cells, sums, out = (
        (rows.indptr, rows.columns, rows.codes, likelihood.liked),
        aligned_zeros(12),
        aligned_zeros(12, 16),
    )
    sparse_products.centred_sums(*cells, items.tightness, sums)
    sparse_products.centred_product(*cells, users.tightness, items.tightness, x, users.tightness, out)
    close(sums, centred.sum(axis=1))
    close(out, (centred - mask * users.tightness[:, None]) @ x * users.tightness[:, None])
    weights, added = items.shifts[:, 0].copy(), np.zeros((150, 4), np.float32)
    sparse_products.add_centred_rows(*cells, users.tightness, items.tightness, weights, added)
    close(added, ((centred - mask * users.tightness[:, None]) * weights).reshape(3, 4, 150).sum(axis=0).T)


@given(seeds, ranks)
def test_residual_product(seed, rank):
    users, items, rows, likelihood = random_problem(seed, rank, 2, 2)
    (mask, levels), x = dense_kernels.dense(rows), aligned_copy(items.prior_means)
    pulls, loss = residual_product(users, items, rows, likelihood.liked, x, WORKERS)
    expected_pulls, expected_loss = dense_kernels.residual_product(users, items, mask, likelihood.liked[levels], x)
    close(pulls, expected_pulls)
    assert loss == pytest.approx(expected_loss, rel=1e-5)


@given(seeds, ranks)
def test_prior_passes(seed, rank):
    side, random = random_problem(seed, rank)[1], np.random.default_rng(seed)
    expected_forces, *expected_sums, expected_tightness = dense_kernels.deviations(side)
    forces, sums, tightness = aligned_zeros(*side.factors.shape), aligned_zeros(2, side.width), side.tightness.copy()
    prior_passes.measure_deviations(side.factors, side.prior_means, side.prior_table, tightness, True, forces, sums)
    close(forces, expected_forces)
    close(sums, expected_sums)
    close(tightness, expected_tightness)

    moves, stiffness = aligned_copy(random.normal(size=side.prior_means.shape) * side.free), aligned_zeros(side.width)
    prior_passes.add_curvature(moves, forces, stiffness)
    close(stiffness, (expected_forces[:, 1] * moves**2).sum(axis=0))

    shares, grip = aligned_copy(random.random(side.width)), expected_forces[:, 1] / dense_kernels.precisions(side)
    expected_prior, expected_means = side.prior_means + shares * moves, side.means + (1 - grip) * shares * moves
    prior_passes.move_prior(moves, shares, side.prior_means, forces)
    prior_passes.follow_prior(side.factors, side.prior_means, side.prior_table, side.tightness, forces)
    close(side.prior_means, expected_prior)
    close(side.means, expected_means)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("n_cells", [0, 1, 700_000])
def test_sorting_is_stable(threads, n_cells):
    random = np.random.default_rng(0)
    rows, columns, codes = (random.integers(size, size=n_cells, dtype=np.uint32) for size in (900, 700, 2**30))
    with Workers(threads) as workers:
        by_row = SparseRows.from_cells(rows, columns, codes, (1000, 700), workers)
        by_column = by_row.transposed(workers)
    order = np.argsort(rows, kind="stable")
    assert_array_equal(
        [by_row.row_numbers(), by_row.columns, by_row.codes], [rows[order], columns[order], codes[order]]
    )
    order = np.lexsort((rows, columns))
    assert_array_equal([by_column.row_numbers(), by_column.codes], [columns[order], codes[order]])


@given(seeds)
def test_selecting_and_replacing_rows(seed):
    random = np.random.default_rng(seed)
    rows, new = random_rows(random, 30, 40, 5), random_rows(random, 6, 45, 5)
    (mask, codes), keep = dense_kernels.dense(rows), random.random(rows.n_cells) < 0.5
    kept = np.zeros_like(mask)
    kept[mask] = keep
    assert_array_equal(dense_kernels.dense(rows.select(keep)), [kept, codes * kept])

    places, expected = np.sort(random.choice(33, 6, replace=False)), np.pad([mask, codes], [(0, 0), (0, 3), (0, 5)])
    expected[:, places] = dense_kernels.dense(new)
    assert_array_equal(dense_kernels.dense(rows.with_rows(places, new, 33)), expected)

    cells, found = np.flatnonzero(keep), np.empty(keep.sum(), np.uint32)
    counting_sort.find_rows(rows.indptr, cells, found)
    assert_array_equal(found, np.nonzero(kept)[0])


@pytest.mark.parametrize("shape", [(70, 12), (40, 3000)], ids=["short rows", "full batches"])
@pytest.mark.parametrize("rank", [14, 30])
def test_half_sweep_across_batches(shape, rank):
    check_half_sweep(*random_problem(rank, rank, 2, 3, shape), 1.0)
