"""The dense and sparse products, each against its plain NumPy version."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.linalg import column_moments, inner, scaled, sum_partners, times
from support import dense_kernels
from support.random_problems import random_rows
from tests.kernels.comparing import WORKERS, assert_close, seeds


@given(seeds, st.integers(1, 9))
def test_sum_partners(seed, n_vectors):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 12, 150, 2)
    mask, _ = dense_kernels.dense(rows)
    x = aligned_copy(random.normal(size=(150, 16 * n_vectors)))
    assert_close(sum_partners(rows, x, WORKERS), mask @ x)


@given(seeds, st.sampled_from([1, 15, 16, 100, 9000]), st.integers(1, 4), st.integers(1, 4))
def test_dense_products(seed, n_rows, depth, width):
    random = np.random.default_rng(seed)
    tall = aligned_copy(random.normal(size=(n_rows, 16 * depth)) / 4)
    other = aligned_copy(random.normal(size=(n_rows, 16 * width)) / 4)
    small = aligned_copy(random.normal(size=(16 * depth, 16 * width)) / 4)
    exact = tall.astype(float)
    assert_close(times(tall, small, WORKERS), exact @ small)
    assert_close(inner(tall, other, WORKERS), exact.T @ other)
    assert_close(inner(tall, other, WORKERS, width=16), exact.T @ other[:, :16])
    assert_close(scaled(tall, other[:, 0].copy(), WORKERS), exact * other[:, :1])
    assert_close(column_moments(tall + 5, WORKERS), [exact.mean(axis=0) + 5, exact.var(axis=0)])

    out = tall.copy()
    dense_products.subtract_multiples(out, tall * tall, 0.5, tall + 1, 3.0)
    assert_close(out, exact - 0.5 * exact * exact - 3 * (exact + 1))


@given(seeds)
def test_centred_sums_and_products(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 12, 150, 4)
    mask, levels = dense_kernels.dense(rows)
    level_values = np.array([0, 0, 1, 1], np.float32)
    cells = rows.indptr, rows.columns, rows.codes, level_values
    row_means, scales = random.random((2, 12), np.float32)
    column_means, weights = random.random((2, 150), np.float32)
    x = aligned_copy(random.normal(size=(150, 16)))

    sums = aligned_zeros(12)
    sparse_products.centred_sums(*cells, column_means, sums)
    assert_close(sums, (mask * (level_values[levels] - column_means)).sum(axis=1))

    centred = mask * (level_values[levels] - column_means - row_means[:, None])
    product = aligned_zeros(12, 16)
    sparse_products.centred_product(*cells, row_means, column_means, x, scales, product)
    assert_close(product, centred @ x * scales[:, None])

    added = np.zeros((150, 4), np.float32)
    sparse_products.add_centred_rows(*cells, row_means, column_means, weights, added)
    assert_close(added, (centred * weights).reshape(3, 4, 150).sum(axis=0).T)
