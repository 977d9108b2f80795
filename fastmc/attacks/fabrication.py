"""Fabricated profiles: multiplies the evidence of the profile signals, and learns how common such profiles are."""

import numpy as np
from scipy.special import expit, logit

from fastmc._typing import Array
from fastmc.attacks.findings import EvidenceColumn, Note
from fastmc.attacks.signals.signal import AttackerKind, ProfileSignal, Verdict
from fastmc.attacks.suspect_ratings import SuspectRatings

_MAX_ITERATIONS = 25  # of EM
_TOLERANCE = 1e-3  # EM stops when the shares change by less than this part of themselves
# The share of fabricated profiles in each direction, push and nuke.
_INITIAL_SHARE = 0.02
_MIN_SHARE = 0.0005  # it is also the prior of the users who are not judged
_MAX_SHARE = 0.45  # some users must be genuine
_PRIOR_WITHOUT_CHOICE = 0.0001  # where the choice of items tells nothing; a higher one flags the odd voter in a poll
# There, a few voters without a taste are people who follow no camp. Only about this many are more likely a forger's.
_MIN_COMPANY = 5
_MAX_LONER_ODDS = 0.5  # keeps such a voter high in the ranking

_JUDGED_LOG_RATIO = np.log(10)  # a user is judged where a typical fake would get this much from its choice of items
_CLEAR_LOG_RATIO = 1.0  # a reason mentions the evidence above this
_NOTABLE_SHARE = 0.03  # the summary mentions honest users with random items, from this share on

# Among real users, the ratings of a fake rank as suspect. Its rank u in [0, 1] has a density of about e^(3u).
_RANK_TILT = 3.0
_HONEST_LOG_ODDS = 3.0  # the prior that profiles with random items are honest; a higher one misses more fakes


class FabricatedProfiles(AttackerKind):
    """The kind of attacker for which the profile signals are evidence.

    The share of such profiles is learned only from the users whose choice of items is informative, and applies only
    to them. The other evidence is too rough for that: on sparse data, EM would amplify its errors.

    Parameters
    ----------
    signals
        The profile signals.
    rival_log_odds
        For each user, the log-odds of being any other kind of attacker.
    lengths
        Each user's number of ratings.
    """

    name = "fabricated"
    description = (
        "fabricated: the items do not go together as real users\u2019 do, or the ratings show no taste of their own"
    )
    count_label = "fabricated profiles"
    rating_phrase = "its likeliest target is item"
    condemns_account = True

    def __init__(self, signals: list[ProfileSignal], rival_log_odds: Array, lengths: Array) -> None:
        self._zeros = np.zeros(len(lengths))
        self._choice_signals = [signal for signal in signals if signal.is_about_choice]
        self._rating_signals = [signal for signal in signals if not signal.is_about_choice]
        direction_shares = self._fit_shares(rival_log_odds)
        # What each signal adds to the log-odds.
        self._log_ratios = {signal: _mix_directions(signal.log_ratios, direction_shares) for signal in signals}

        # Profiles with random items are either fakes, or honest people who were shown random items.
        random_share = direction_shares.sum()
        p_fake = self._probability_that_random_profiles_are_fake(random_share, lengths)
        self._honest_share = (1 - p_fake) * random_share
        for signal in self._choice_signals:
            self._log_ratios[signal] = _discount(self._log_ratios[signal], self._honest_share)

        self.judged = _discount(self._typical_log_ratios(), self._honest_share) > _JUDGED_LOG_RATIO
        has_choice = self._typical_log_ratios() > 0
        min_priors = np.where(has_choice, 2 * _MIN_SHARE, _PRIOR_WITHOUT_CHOICE)
        priors = np.maximum(self.judged * p_fake * random_share, min_priors)
        self.log_odds = sum(self._log_ratios.values(), logit(priors))
        self.log_odds[~has_choice] = _capped_by_company(self.log_odds[~has_choice])

    def columns(self) -> list[EvidenceColumn]:
        columns = []
        for signal, log_ratios in self._log_ratios.items():
            columns += signal.columns(log_ratios)
        return columns

    def reasons(self, users: Array) -> Array:
        traits = np.full(len(users), "", object)
        for signal, log_ratios in self._log_ratios.items():
            if signal.trait:
                is_clear = log_ratios[users] > _CLEAR_LOG_RATIO
                traits[is_clear & (traits != "")] += ", and "
                traits[is_clear] += signal.trait
        traits[traits == ""] = "its ratings look made up"
        return np.asarray("fabricated profile: " + traits)

    def suspect_ratings(self, verdict: Verdict) -> SuspectRatings:
        parts = []
        for signal, log_ratios in self._log_ratios.items():
            parts.append(signal.suspect_ratings(verdict, self.log_odds - log_ratios))
        return SuspectRatings.concatenate(*parts)

    def notes(self) -> list[Note]:
        notes = self._notes_on_choice()
        for signal in self._log_ratios:
            notes += signal.notes()
        return notes

    def _notes_on_choice(self) -> list[Note]:
        if self._honest_share > _NOTABLE_SHARE:
            text = (
                f"About {self._honest_share:.0%} of the longer profiles look picked at random, but rate as real users "
                "do. Fakes can hide among them."
            )
            return [Note("random_choices", text, is_caution=True)]
        if not np.any(self.judged):
            text = "The choice of items tells nothing here: few users' items go together more than by chance."
            return [Note("uninformative_choices", text, is_caution=True)]
        return []

    def _typical_log_ratios(self) -> Array:
        """What a typical fake would get from its choice of items, in each user's place."""
        return np.asarray(sum((signal.typical_log_ratios for signal in self._choice_signals), self._zeros))

    def _fit_shares(self, rival_log_odds: Array) -> Array:
        """Learn the shares of fabricated profiles that push and that nuke, by EM. Their shape is (2, 1)."""
        shares = np.full((2, 1), _INITIAL_SHARE)
        for iteration in range(1, _MAX_ITERATIONS + 1):
            p_fabricated, p_genuine = self._e_step(shares, rival_log_odds)
            previous_shares = shares
            shares = self._m_step(p_fabricated)
            if iteration == _MAX_ITERATIONS or np.allclose(shares, previous_shares, rtol=_TOLERANCE):
                break
            for signal in self._choice_signals + self._rating_signals:
                signal.refit(p_genuine)
        return shares

    def _e_step(self, shares: Array, rival_log_odds: Array) -> tuple[Array, Array]:
        """Each user's probability of being fabricated, in each direction, and of being genuine."""
        from_choice = sum((signal.log_ratios for signal in self._choice_signals), self._zeros)
        from_ratings = sum((signal.log_ratios for signal in self._rating_signals), self._zeros)
        log_odds = np.log(shares / (1 - shares.sum())) + from_choice + from_ratings
        attacker_log_odds = np.logaddexp(np.logaddexp(*log_odds), rival_log_odds)
        log_normaliser = np.logaddexp(0, attacker_log_odds)
        return np.exp(log_odds - log_normaliser), np.exp(-log_normaliser)

    def _m_step(self, p_fabricated: Array) -> Array:
        is_informative = self._typical_log_ratios() > _JUDGED_LOG_RATIO
        n_fabricated = p_fabricated[:, is_informative].sum(axis=1, keepdims=True)
        return np.asarray(np.clip(n_fabricated / max(is_informative.sum(), 1), _MIN_SHARE, _MAX_SHARE))

    def _probability_that_random_profiles_are_fake(self, random_share: float, lengths: Array) -> float:
        """Test all the profiles with random items together: are their ratings more suspect than those of others?"""
        from_choice = sum((self._log_ratios[signal] for signal in self._choice_signals), self._zeros)
        from_ratings = sum((self._log_ratios[signal] for signal in self._rating_signals), self._zeros)
        is_informative = self._typical_log_ratios() > _JUDGED_LOG_RATIO
        p_random = expit(from_choice + logit(max(random_share, _INITIAL_SHARE))) * is_informative

        ranks = _ranks_among_similar_lengths(from_ratings, 1 - p_random, lengths)
        log_densities = _RANK_TILT * ranks - np.log(np.expm1(_RANK_TILT) / _RANK_TILT)
        return float(expit((p_random * log_densities).sum() - _HONEST_LOG_ODDS))


def _mix_directions(log_ratios: Array, direction_shares: Array) -> Array:
    """One log-ratio for each user, where a signal gives one for a push and one for a nuke."""
    if log_ratios.ndim == 1:
        return log_ratios
    push, nuke = np.log(direction_shares / direction_shares.sum()) + log_ratios
    return np.asarray(np.logaddexp(push, nuke))


def _ranks_among_similar_lengths(values: Array, weights: Array, lengths: Array) -> Array:
    """The weighted mid-rank of each value, in (0, 1), among the users whose lengths share a power of two."""
    _, length_groups = np.frexp(lengths)
    ranks = np.empty(len(values))
    for group in np.unique(length_groups):
        users = np.flatnonzero(length_groups == group)
        _, positions = np.unique(values[users], return_inverse=True)
        tied_weights = np.bincount(positions, weights[users])
        mid_ranks = (np.cumsum(tied_weights) - tied_weights / 2 + 1) / (tied_weights.sum() + 2)
        ranks[users] = mid_ranks[positions]
    return ranks


def _capped_by_company(log_odds: Array) -> Array:
    """Limit the odds by the expected number of fakes among these users."""
    max_odds = _MAX_LONER_ODDS + (expit(log_odds).sum() / _MIN_COMPANY) ** 2
    return np.asarray(-np.logaddexp(-log_odds, -np.log(max_odds)))


def _discount(log_ratios: Array, honest_share: float) -> Array:
    """Weaken evidence from the choice of items, because this share of the genuine users choose as fakes do."""
    capped = np.minimum(log_ratios, 100)  # against an overflow
    return np.asarray(log_ratios - np.log1p(honest_share * np.expm1(capped)))
