"""Coherence: real people rate items that go together. Items that were drawn at random do not go together."""

import numpy as np
from scipy.special import gammaln

from fastmc._typing import Array
from fastmc.attacks.findings import EvidenceColumn
from fastmc.attacks.rating_statistics import N_POPULARITY_BINS
from fastmc.attacks.signals.context import SignalContext
from fastmc.attacks.signals.signal import ProfileSignal
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.factors.pattern import PATTERN_RANK, Pattern
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.attacks.profile_ratios import ItemStatistics
from fastmc.linalg import sum_partners
from fastmc.runtime.workers import Workers, spans

_N_FOLDS = 5  # more folds give better item vectors, and each costs one SVD
_USERS_PER_BATCH = 1 << 15  # bounds the memory for the users' sums
_MIN_USERS = 50  # fewer users cannot show what a real profile looks like
_COHERENT_Z = 3.0  # the evidence is used only where the median user is above this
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

# The columns of the item table: the item's vector, a 1 for its popularity bin, and the vector's squared norm.
_VECTOR = slice(PATTERN_RANK)
_BINS = slice(PATTERN_RANK, PATTERN_RANK + N_POPULARITY_BINS)
_SQUARED_NORM = _BINS.stop


class CoherenceSignal(ProfileSignal):
    """Compares the coherence of each profile with that of random profiles, and of real ones of the same length."""

    name = "choice"
    title = "Odd choice of items"
    trait = "its items do not go together as real users' do"
    is_about_choice = True

    def __init__(self, context: SignalContext) -> None:
        self._z, lengths = coherence_scores(context.ratings, context.items, context.seed, context.workers)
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


def coherence_scores(ratings: Ratings, statistics: ItemStatistics, seed: int, workers: Workers) -> tuple[Array, Array]:
    """For each user: a z-score against random items of equal popularity, and the number of items that it rests on.

    Each fold of users is measured with item vectors from the other folds, so that no profile supports itself.
    """
    by_user = ratings.by_user
    z = np.zeros(by_user.n_rows)
    lengths = np.zeros(by_user.n_rows)
    if by_user.n_rows < _MIN_USERS:
        return z, lengths
    folds = np.random.default_rng(seed).permutation(by_user.n_rows) % _N_FOLDS
    for fold in range(_N_FOLDS):
        table, traces = _item_table(_item_vectors(ratings, folds != fold, seed, workers), statistics, workers)
        held_out = np.flatnonzero(folds == fold)
        for batch in spans(len(held_out), _USERS_PER_BATCH):
            users = held_out[batch]
            sums = sum_partners(by_user.take(users), table, workers)
            z[users], lengths[users] = _z_scores(sums, traces)
    return z, lengths


def _item_vectors(ratings: Ratings, user_mask: Array, seed: int, workers: Workers) -> Array:
    """A vector for each item, from the SVD of which items these users rated."""
    by_user, by_item = _ratings_of_users(ratings, user_mask, workers)
    pattern = Pattern.of(by_user, by_item, seed, workers)
    weights = np.sqrt(pattern.denoised_strengths(by_user.counts, by_item.counts))
    weights[0] = 0  # the first component is popularity
    return np.asarray(pattern.items * weights)


def _ratings_of_users(ratings: Ratings, user_mask: Array, workers: Workers) -> list[SparseRows]:
    """The ratings of these users: by user, and by item."""
    sides = [ratings.by_user, ratings.by_item]
    cell_masks = [user_mask.repeat(ratings.by_user.counts), recoded(ratings.by_item.columns, user_mask)]
    return workers.map(lambda side: sides[side].select(cell_masks[side]), range(2))


def _item_table(vectors: Array, statistics: ItemStatistics, workers: Workers) -> tuple[Array, Array]:
    """The item table, and the trace tr(CD) for the covariance matrices C and D of any two popularity bins.

    The vectors get unit length, and are then centred within their bin. So popularity alone makes nothing coherent.
    """
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    is_known = norms > 1e-6 * norms.max()  # the other items keep a row of zeros
    table = aligned_zeros(len(vectors), padded_width(_SQUARED_NORM + 1))

    def fill_bin(item_bin: int) -> Array:
        """Fill the rows of one bin, and return its covariance matrix."""
        items = np.flatnonzero(is_known & (statistics.bins == item_bin))
        counts = statistics.counts[items]
        shares = (counts / counts.sum()).astype(np.float32)
        centred = vectors[items] / norms[items, None]
        centred -= shares @ centred
        table[items, _VECTOR] = centred
        table[items, _BINS.start + item_bin] = 1
        table[items, _SQUARED_NORM] = np.einsum("ij,ij->i", centred, centred)
        centred *= np.sqrt(shares)[:, None]
        return np.asarray(centred.T @ centred, np.float64).ravel()

    covariances = np.array(workers.map(fill_bin, range(N_POPULARITY_BINS)))
    return table, covariances @ covariances.T


def _z_scores(sums: Array, traces: Array) -> tuple[Array, Array]:
    """The z-scores and the lengths, from each user's sum of rows of the item table.

    z is Σ e·f over the pairs of the user's item vectors, divided by its standard deviation for random items.
    """
    vector_sums = sums[:, _VECTOR]
    bin_counts = sums[:, _BINS].astype(np.float64)
    pair_sums = np.einsum("ij,ij->i", vector_sums, vector_sums, dtype=np.float64) - sums[:, _SQUARED_NORM]
    variances = 2 * (bin_counts * (bin_counts @ traces - np.diag(traces))).sum(axis=1)
    z = np.where(variances > 1e-6, pair_sums, 0) / np.sqrt(np.maximum(variances, 1e-6))
    return z, bin_counts.sum(axis=1)


def _usable_users(z: Array, lengths: Array) -> Array:
    """A mask of the users whose profiles are long enough.

    The minimum length is the lowest one such that most profiles of at least that length are clearly coherent.
    """
    longest_first = np.argsort(-lengths, kind="stable")
    sorted_lengths = lengths[longest_first]
    n_users = np.arange(1, len(z) + 1)
    n_coherent = np.cumsum(z[longest_first] > _COHERENT_Z)
    is_last_of_length = np.append(np.diff(sorted_lengths) < 0, True)
    qualifies = is_last_of_length & (n_users >= _MIN_USERS) & (2 * n_coherent > n_users)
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
