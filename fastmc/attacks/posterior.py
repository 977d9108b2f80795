"""From the evidence to a probability for each user."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fastmc._typing import Array
from fastmc.attacks.signals.coherence import Coherence
from fastmc.attacks.signals.surprise import Surprise

_ROUNDS = 25
_START_PRIOR, _LEAST_PRIOR, _LARGEST_PRIOR = 0.02, 0.0005, 0.45  # of fabricated profiles, in each direction
# A real user who turned one rating round looks like a real user with one surprising opinion. So that prior is not
# learned, and what one rating can prove is capped where it ranks a user, but flags nobody.
_EDIT_PRIOR, _ONE_RATING = 0.0005, np.log(100)
_TELLING = np.log(10)  # what the choice of items must be able to show, for a user to count as judged
# The ratings of fakes rank high among those of real users: a rank u in [0, 1] has a density of about e^(3u).
_TILT, _DOUBT = 3.0, 3.0


@dataclass(frozen=True)
class Verdicts:
    """Each user is genuine, or one of several kinds of attacker."""

    log_odds: Array  # of being any kind
    fabricated: Array  # the log-odds of that kind, against being genuine
    choice: Array  # the evidence of the choice of items
    target: Array  # and of the likeliest target
    judged: Array
    honest_share: float  # of profiles that look drawn by lot, but rate as real users do

    @classmethod
    def of(cls, coherence: Coherence, surprise: Surprise, ring: Array, burst: Array, lengths: Array) -> "Verdicts":
        """`ring` and `burst` are log-odds, whose priors are their own.

        The share of fabricated profiles is learned only from, and only applies to, the users whose choice of items
        tells. The other evidence is too rough for that: on sparse data, EM would feed on its errors.
        """
        edit = logit(_EDIT_PRIOR) + np.minimum(surprise.edit, _ONE_RATING)
        others = np.logaddexp(np.logaddexp(ring, burst), edit)
        targets = np.minimum(surprise.targets, _ONE_RATING)
        choice, typical, priors = _mixture(coherence, surprise.taste + targets, others)
        target = np.logaddexp(*(np.log(priors / priors.sum()) + targets))

        drawn = expit(choice + logit(max(priors.sum(), _START_PRIOR))) * (typical > _TELLING)
        belief = _corroboration(drawn, surprise.taste + target, lengths)
        honest_share = (1 - belief) * priors.sum()
        choice, typical = (_tempered(its, honest_share) for its in (choice, typical))
        judged = typical > _TELLING
        prior = np.maximum(judged * belief * priors.sum(), 2 * _LEAST_PRIOR)
        fabricated = logit(prior) + choice + surprise.taste + target
        return cls(np.logaddexp(fabricated, others), fabricated, choice, target, judged, honest_share)


def _mixture(coherence: Coherence, of_ratings: Array, others: Array) -> tuple[Array, Array, Array]:
    """By EM: the two results of `Coherence.evidence`, and the shares of fabricated profiles that push and nuke."""
    priors, genuine = np.full((2, 1), _START_PRIOR), (coherence.z > 2).astype(np.float64)
    for _ in range(_ROUNDS):
        choice, typical = coherence.evidence(genuine)
        telling = typical > _TELLING
        fabricated = np.log(priors / (1 - priors.sum())) + choice + of_ratings
        log_all = np.logaddexp(0, np.logaddexp(np.logaddexp(*fabricated), others))
        genuine, earlier = np.exp(-log_all), priors
        found = np.exp(fabricated - log_all)[:, telling].sum(axis=1, keepdims=True)
        priors = np.clip(found / max(telling.sum(), 1), _LEAST_PRIOR, _LARGEST_PRIOR)
        if np.allclose(priors, earlier, rtol=1e-3):
            break
    return choice, typical, priors


def _corroboration(drawn: Array, of_ratings: Array, lengths: Array) -> float:
    """The chance that the profiles that look `drawn` by lot are fakes, and not people who were shown random items.

    It asks, of them all together, whether their ratings are more suspect than those of others of like length.
    """
    bands, ranks = np.frexp(lengths)[1], np.empty(len(drawn))
    for band in np.unique(bands):
        users = np.flatnonzero(bands == band)
        places = np.unique(of_ratings[users], return_inverse=True)[1]
        others = np.bincount(places, 1 - drawn[users])
        ranks[users] = ((np.cumsum(others) - others / 2 + 1) / (others.sum() + 2))[places]
    return float(expit((drawn * (_TILT * ranks - np.log(np.expm1(_TILT) / _TILT))).sum() - _DOUBT))


def _tempered(choice: Array, honest_share: float) -> Array:
    """The evidence of the choice of items, where this share of genuine users choose as fakes do."""
    return np.asarray(choice - np.log1p(honest_share * np.expm1(np.minimum(choice, 100))))
