"""Tells the members of a bloc from the honest raters who gave the item the same rating.

One trait reveals a bloc, but its members usually differ in others too. So the event's raters are fitted as a mixture
of two Gaussians over all traits: the members, and accounts like the item's other raters.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fastmc._typing import Array

_N_ITERATIONS = 6  # of EM
_TRAIT_WEIGHT = 0.6  # the traits are correlated, so their evidence counts for less than if they were independent
_HONEST_PSEUDO_COUNT = 10  # the accounts at large count as this many, beside the item's honest raters
_MEMBER_PSEUDO_COUNT = 2  # the same for the members; fewer would let a handful of accounts fit their own noise


class Members(NamedTuple):
    """Each array has one entry for each rater who gave the event."""

    probabilities: Array
    oddness: Array  # (raters, traits): a log-likelihood ratio for a member, against any account


def find_members(
    event_scores: Array, other_scores: Array, start: Array, prior_rate: float, prior_count: float
) -> Members:
    """The scores are the traits' normal scores, of the raters who gave the event and of the others.

    `start` holds the first probabilities. The prior is that of the item's honest rate of events.
    """
    n_others = len(other_scores)
    other_moments = _moments(other_scores, np.ones(n_others))
    probabilities = start
    for _ in range(_N_ITERATIONS):
        if_member = _log_densities(event_scores, _moments(event_scores, probabilities), _MEMBER_PSEUDO_COUNT)
        honest_moments = other_moments + _moments(event_scores, 1 - probabilities)
        if_honest = _log_densities(event_scores, honest_moments, _HONEST_PSEUDO_COUNT)

        honest_odds = ((1 - probabilities).sum() + prior_count * prior_rate) / (
            n_others + prior_count * (1 - prior_rate)
        )
        log_prior_odds = np.log((probabilities.sum() + 0.5) / (honest_odds * n_others + 0.5))
        probabilities = expit(log_prior_odds + _TRAIT_WEIGHT * (if_member - if_honest).sum(axis=1))
    return Members(probabilities, _TRAIT_WEIGHT * (if_member + event_scores**2 / 2))


def _moments(scores: Array, weights: Array) -> Array:
    """(3, traits): the sum of the weights, of the scores, and of their squares."""
    return np.array([np.full(scores.shape[1], weights.sum()), weights @ scores, weights @ scores**2])


def _log_densities(scores: Array, moments: Array, pseudo_count: float) -> Array:
    """For each score, under the Gaussian of these moments. It is shrunk towards the standard one."""
    count, total, squares = moments
    means = total / (count + pseudo_count)
    variances = (squares + pseudo_count) / (count + pseudo_count) - means**2
    return np.asarray(-((scores - means) ** 2 / variances + np.log(variances)) / 2)
