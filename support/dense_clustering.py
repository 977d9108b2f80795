"""Plain NumPy references for the clustering kernels: the Lasso's objective and optimality, and the E-step."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from fastmc.kernels.factors.row_evidence import CURVATURE_ROWS, GRADIENT_ROW, POINT_ROW

_ROWS_AT_ONCE = 1000  # so that no n × n matrix is made


def unit(points):
    """The points at unit length."""
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)


def penalties(points, gamma, anchors=slice(None)):
    """The Lasso's λ for each unit point."""
    out = np.empty(len(points))
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        correlations = abs(points[rows] @ points.T)
        np.fill_diagonal(correlations[:, start:], 0)
        out[rows] = correlations[:, anchors].max(axis=1) / gamma
    return out


def objectives(points, weights, gamma):
    """Each point's Lasso objective."""
    points = unit(points)
    squared_errors = ((points - weights @ points) ** 2).sum(axis=1)
    return squared_errors / 2 + penalties(points, gamma) * abs(weights).sum(axis=1)


def violations(points, weights, gamma, l1_ratio, anchors=slice(None)):
    """How far each weight is from the conditions for an optimum. At the optimum, none is above 0."""
    points = unit(points)
    weights = weights.toarray()
    penalty = penalties(points, gamma, anchors)[:, None]
    ridge = penalty * (1 / l1_ratio - 1)
    correlations = (points - weights @ points) @ points.T - ridge * weights
    np.fill_diagonal(correlations, 0)
    if_used = abs(correlations - penalty * np.sign(weights))
    if_unused = abs(correlations) - penalty
    return np.where(weights != 0, if_used, if_unused)[:, anchors]


class DensePosterior(NamedTuple):
    responsibilities: np.ndarray
    means: np.ndarray
    log_likelihood: float
    component_means: np.ndarray  # (rows, components, 16)
    component_covariances: np.ndarray  # (rows, components, 16, 16)


def e_step(mixture, evidence):
    """The E-step, by the formulas of docs/method.md."""
    curvatures = evidence[:, CURVATURE_ROWS].astype(float)
    linear_terms = evidence[:, GRADIENT_ROW] + np.einsum("nij,nj->ni", curvatures, evidence[:, POINT_ROW])
    precisions = np.linalg.inv(mixture.covariances)
    prior_terms = np.einsum("gij,gj->gi", precisions, mixture.means)
    posterior_terms = linear_terms[:, None] + prior_terms
    covariances = np.linalg.inv(curvatures[:, None] + precisions)
    means = np.einsum("ngij,ngj->ngi", covariances, posterior_terms)

    log_determinants = np.linalg.slogdet(covariances).logabsdet - np.linalg.slogdet(mixture.covariances).logabsdet
    quadratic_terms = (means * posterior_terms).sum(axis=2) - (prior_terms * mixture.means).sum(axis=1)
    log_joints = np.log(mixture.weights) + (log_determinants + quadratic_terms) / 2
    log_likelihoods = logsumexp(log_joints, axis=1)
    responsibilities = np.exp(log_joints - log_likelihoods[:, None])
    overall_means = np.einsum("ng,ngi->ni", responsibilities, means)
    return DensePosterior(responsibilities, overall_means, log_likelihoods.sum(), means, covariances)
