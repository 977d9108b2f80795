import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Mixture
from fastmc.factors.half_sweep import opinion_evidence
from fastmc.kernels.clustering.e_step import unpack_moments
from fastmc.kernels.factors.row_evidence import CURVATURE_ROWS, GRADIENT_ROW, POINT_ROW, zero_evidence
from support import dense_clustering, dense_kernels
from support.random_problems import random_problem


def random_mixture(random, family, n_clusters):
    roots = random.normal(0, 0.3, (n_clusters, MIXTURE_WIDTH, MIXTURE_WIDTH))
    if family == "centres":
        roots[:] = roots[0]
    weights = random.dirichlet(np.full(n_clusters, 3))
    means = random.normal(0, 0.2, (n_clusters, MIXTURE_WIDTH))
    return Mixture(family, weights, means, roots @ roots.mT + 0.05 * np.eye(MIXTURE_WIDTH))


def random_evidence(random, n_rows, strength=1.0):
    roots = random.normal(0, strength, (n_rows, MIXTURE_WIDTH, 6))
    evidence = zero_evidence(n_rows)
    evidence[:, CURVATURE_ROWS] = roots @ roots.mT
    evidence[:, [POINT_ROW, GRADIENT_ROW]] = random.normal(0, 0.5, (n_rows, 2, MIXTURE_WIDTH))
    return evidence


@given(st.integers(0, 99), st.sampled_from([3, 14, 20]), st.integers(1, 3))
def test_the_e_step_with_one_gaussian_is_a_newton_step(seed, rank, n_grades):
    users, items, rows, likelihood = random_problem(seed, rank, n_grades, n_grades)
    users.tightness[:] = 1
    is_free = users.free[:MIXTURE_WIDTH]
    all_rows = slice(0, len(users))
    step_size = 0.01  # so short that the step's length is not capped
    new_means = dense_kernels.half_sweep(users, items, *dense_kernels.dense(rows), likelihood, step_size=step_size)[0]
    expected_steps = (new_means - users.means)[:, :MIXTURE_WIDTH] / step_size

    # The covariates' evidence divides by the same Gaussian that the mixture is. That leaves each row's own prior.
    variances = np.where(is_free, 1 / users.precision[:MIXTURE_WIDTH].astype(float), 1)
    covariates = CovariateEvidence(np.zeros(MIXTURE_WIDTH), np.eye(MIXTURE_WIDTH), variances)
    mixture = Mixture.single(covariates.centre, covariates.covariance)
    evidence = opinion_evidence(users, items, rows, all_rows, likelihood)
    steps = covariates.e_step(mixture, evidence, users, all_rows).means - evidence[:, POINT_ROW]
    assert_allclose(steps[:, is_free], expected_steps[:, is_free], rtol=2e-3, atol=2e-3)


@given(st.integers(0, 99), st.sampled_from(FAMILIES), st.integers(1, 20), st.sampled_from([0, 0.3, 5]))
def test_the_e_step_equals_the_dense_reference(seed, family, n_clusters, strength):
    random = np.random.default_rng(seed)
    mixture = random_mixture(random, family, n_clusters)
    other_mixture = random_mixture(random, family, n_clusters)
    evidence = random_evidence(random, 9, strength)
    posterior = mixture.e_step(evidence)
    expected = dense_clustering.e_step(mixture, evidence)
    assert_allclose(posterior.responsibilities, expected.responsibilities, atol=2e-3)
    assert_allclose(posterior.means, expected.means, atol=5e-3)

    # The log-likelihoods leave out different constants, so only differences can be compared.
    gain = posterior.log_likelihood - other_mixture.e_step(evidence).log_likelihood
    expected_gain = expected.log_likelihood - dense_clustering.e_step(other_mixture, evidence).log_likelihood
    assert gain == pytest.approx(expected_gain, abs=0.02)

    counts, first_moments, second_moments = unpack_moments(posterior.moments)
    offsets = expected.component_means - mixture.means
    squares = expected.component_covariances + offsets[..., None] * offsets[:, :, None]
    assert_allclose(counts, expected.responsibilities.sum(axis=0), atol=0.01)
    assert_allclose(first_moments, np.einsum("ng,ngi->gi", expected.responsibilities, offsets), atol=0.01)
    assert_allclose(second_moments, np.einsum("ng,ngij->gij", expected.responsibilities, squares), atol=0.03, rtol=5e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_step_of_em_raises_the_likelihood(family):
    random = np.random.default_rng(0)
    mixture = random_mixture(random, family, 3)
    evidence = random_evidence(random, 500)
    log_likelihoods = []
    for _ in range(8):
        posterior = mixture.e_step(evidence)
        mixture = mixture.m_step(posterior.moments)
        log_likelihoods.append(posterior.log_likelihood)
    assert (np.diff(log_likelihoods) > 0).all()
