"""The likelihood's formulas, which run on NumPy arrays, on vectors and on single numbers."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from fastmc.kernels.compiler import FAST_MATH
from fastmc.kernels.factors.likelihood_terms import (
    expected_sigmoid,
    grade_evidence,
    grade_probability,
    like_evidence,
    sigmoid,
)
from fastmc.kernels.simd.elementwise import clamped_exp
from fastmc.kernels.simd.vector import LANES, load, store

compiled = numba.njit(fastmath=set(FAST_MATH))


@pytest.mark.parametrize(("function", "reference"), [(clamped_exp, np.exp), (sigmoid, expit)], ids=["exp", "sigmoid"])
def test_exp_and_sigmoid_are_exact_to_float32(function, reference):
    @compiled
    def apply(x, of_vectors, of_numbers):
        for offset in range(0, len(x), LANES):
            store(of_vectors, offset, function(load(x, offset)))
        for index in range(len(x)):
            of_numbers[index] = function(x[index])

    x = np.append(np.linspace(-30, 30, 1596), [-np.inf, -1e9, 1e9, np.inf]).astype(np.float32)
    of_vectors = np.empty_like(x)
    of_numbers = np.empty_like(x)
    apply(x, of_vectors, of_numbers)
    for actual in of_vectors, of_numbers, function(x):
        assert_allclose(actual, reference(x.clip(-30, 30).astype(float)), rtol=3e-6)


def test_the_sigmoid_of_a_number_keeps_a_nan():
    """The lists leave out an item whose score is NaN."""
    assert np.isnan(compiled(lambda x: sigmoid(x))(np.float32(np.nan)))


def test_vectors_and_arrays_give_the_same_evidence():
    @compiled
    def apply(z, s, out):
        evidence = like_evidence(load(z, 0), load(s, 0), 1) + grade_evidence(load(z, 0), load(s, 0), -1, 2)
        for row, values in enumerate(evidence):
            store(out, row * LANES, values)

    z = np.linspace(-6, 6, LANES, dtype=np.float32)
    s = np.linspace(0, 3, LANES, dtype=np.float32)
    out = np.empty((4, LANES), np.float32)
    apply(z, s, out)
    assert_allclose(out, [*like_evidence(z, s, 1), *grade_evidence(z, s, -1, 2)], atol=1e-6)


@pytest.mark.parametrize("variance", [0, 0.5, 4])
def test_expected_sigmoid_is_close_to_the_integral(variance):
    means = np.linspace(-5, 5, 21)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    integrals = expit(means[:, None] + np.sqrt(variance) * nodes) @ weights / weights.sum()
    assert_allclose(expected_sigmoid(means, variance), integrals, atol=0.02)


def test_a_grades_evidence_is_the_slope_and_curvature_of_its_log_probability():
    logits = np.linspace(-3, 3, 13)
    step = 1e-3
    before, here, after = (np.log(grade_probability(logits + move, 0, -1, 2)) for move in (-step, 0, step))
    residual, weight = grade_evidence(logits, 0, -1, 2)
    assert_allclose(residual, (after - before) / (2 * step), atol=1e-6)
    assert_allclose(weight, -(after - 2 * here + before) / step**2, atol=1e-6)
