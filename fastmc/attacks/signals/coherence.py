"""Coherence: real people rate items that go together. Items that were drawn at random do not go together."""

import numpy as np
from scipy.special import gammaln

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.findings import EvidenceColumn
from fastmc.attacks.item_choice import COHERENT_Z, MIN_USERS
from fastmc.attacks.signals.signal import ProfileSignal

_GENUINE_Z = 2.0  # the first fit of the real profiles uses the users above this

# On the scale log(z + 2), both kinds of profile are nearly symmetric. Each gets a Student's t distribution there.
_Z_OFFSET = 2
_MIN_Z = -1.2  # a lower score is no more suspect, and the logarithm would exaggerate it
_RANDOM_MEAN = 0.4
_RANDOM_SCALE = 0.45
_RANDOM_DEGREES = 8
_REAL_DEGREES = 12
_MIN_REAL_SCALE = 0.25  # a narrower fit would accuse users who are only a little unusual
_N_REWEIGHTINGS = 3  # of the robust regression


class CoherenceSignal(ProfileSignal):
    """Compares the coherence of each profile with that of random profiles, and of real ones of the same length."""

    name = "choice"
    title = "Odd choice of items"
    trait = "its items do not go together as real users' do"
    is_about_choice = True

    def __init__(self, context: SignalContext) -> None:
        self._z = context.choice.coherence
        lengths = context.choice.lengths
        self._usable = _usable_users(self._z, lengths)
        self._log_z = np.log(np.maximum(self._z[self._usable], _MIN_Z) + _Z_OFFSET)
        self._log_lengths = np.log(lengths[self._usable])
        self.refit((self._z > _GENUINE_Z).astype(np.float64))

    def refit(self, p_genuine: Array) -> None:
        """Real profiles get more coherent with their length. Fit that line to the genuine users."""
        self.log_ratios = np.zeros(len(self._z))
        self.typical_log_ratios = np.zeros(len(self._z))
        if not self._usable.any():
            return
        real_means, real_scale = _robust_line(self._log_lengths, self._log_z, p_genuine[self._usable] + 1e-9)
        real_means = np.maximum(real_means, _RANDOM_MEAN)

        def log_ratio(log_z: Array | float) -> Array:
            if_random = _student_log_density(log_z, _RANDOM_MEAN, _RANDOM_SCALE, _RANDOM_DEGREES)
            if_real = _student_log_density(log_z, real_means, real_scale, _REAL_DEGREES)
            return np.asarray(if_random - if_real)

        # The random profiles have the heavier tail. Without this cap, a very coherent profile would look random.
        max_log_z = np.maximum(real_means, 2 * _RANDOM_MEAN) + real_scale
        self.log_ratios[self._usable] = log_ratio(np.minimum(self._log_z, max_log_z))
        self.typical_log_ratios[self._usable] = log_ratio(_RANDOM_MEAN)

    def columns(self, log_ratios: Array) -> list[EvidenceColumn]:
        coherence = EvidenceColumn("coherence", "How well the items go together", self._z)
        return [coherence, *super().columns(log_ratios)]


def _usable_users(z: Array, lengths: Array) -> Array:
    """A mask of the users whose profiles are long enough.

    The minimum length is the lowest one such that most profiles of at least that length are clearly coherent.
    """
    longest_first = np.argsort(-lengths, kind="stable")
    sorted_lengths = lengths[longest_first]
    n_users = np.arange(1, len(z) + 1)
    n_coherent = np.cumsum(z[longest_first] > COHERENT_Z)
    is_last_of_length = np.append(np.diff(sorted_lengths) < 0, True)
    qualifies = is_last_of_length & (n_users >= MIN_USERS) & (2 * n_coherent > n_users)
    min_length = sorted_lengths[qualifies].min(initial=np.inf)
    return np.asarray(lengths >= max(2, min_length))


def _robust_line(x: Array, y: Array, sample_weights: Array) -> tuple[Array, float]:
    """The fitted values and the scale of a linear regression with Student's t errors."""
    weights = sample_weights
    for _ in range(_N_REWEIGHTINGS):
        centred = x - np.average(x, weights=weights)
        covariance = (weights * centred * y).sum()
        variance = (weights * centred**2).sum() + 1  # the 1 keeps the slope at 0 where all x are equal
        fitted = np.average(y, weights=weights) + centred * covariance / variance
        mean_square = (weights * (y - fitted) ** 2).sum() / sample_weights.sum()
        scale = max(float(np.sqrt(mean_square)), _MIN_REAL_SCALE)
        weights = sample_weights * (_REAL_DEGREES + 1) / (_REAL_DEGREES + ((y - fitted) / scale) ** 2)
    return fitted, scale


def _student_log_density(x: Array | float, mean: Array | float, scale: float, degrees: int) -> Array:
    """As `scipy.stats.t.logpdf`, but several times faster, which matters in every iteration of EM."""
    constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(np.sqrt(degrees * np.pi) * scale)
    return np.asarray(constant - (degrees + 1) / 2 * np.log1p(((x - mean) / scale) ** 2 / degrees))
