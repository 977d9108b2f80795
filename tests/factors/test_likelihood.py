"""The likelihood's own parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from fastmc.factors.likelihood import Likelihood
from fastmc.kernels.factors.likelihood_terms import CUT_ABOVE, SLOPE


def test_the_cuts_start_at_the_shares_of_the_levels():
    likelihood = Likelihood.from_counts(np.array([1000, 3000, 6000, 7500, 2500]), first_like=3)
    assert likelihood.liked[:5].tolist() == [0, 0, 0, 1, 1]
    assert_allclose(expit(likelihood.table[CUT_ABOVE, :5]), [0.1, 0.4, 1, 0.75, 1], atol=1e-3)


@pytest.mark.parametrize("slope", [0, 1.2])
def test_refits_find_the_slope_and_the_cuts(slope):
    random = np.random.default_rng(0)
    logits = random.normal(size=50_000)
    cuts = [-1, 0.5]
    levels = 1 + np.searchsorted(cuts, slope * logits + random.logistic(size=len(logits)))
    likelihood = Likelihood.from_counts(np.ones(4), first_like=1)
    zeros = np.zeros_like(logits)
    for _ in range(10):
        likelihood.refit(levels, logits, variances=zeros, shifts=zeros)
    assert_allclose(likelihood.table[SLOPE, :4], [0, slope, slope, slope], atol=0.03)
    assert_allclose(likelihood.table[CUT_ABOVE, 1:3], cuts, atol=0.03)


def test_variance_moves_the_probability_of_a_like_towards_a_half():
    likelihood = Likelihood.from_counts(np.ones(2), first_like=1)
    means = np.array([2, 2, -2, 100], np.float32)
    variances = np.array([0, 24 / np.pi, 24 / np.pi, 0], np.float32)
    probabilities = likelihood.like_probability(means, variances)
    assert_allclose(probabilities, expit([2, 1, -1, 100]), rtol=1e-6)
    assert probabilities.max() < 1
