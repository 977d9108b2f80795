"""Real people rate items that go together. A profile that was drawn by lot does not."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from fastmc._typing import Array
from fastmc.attacks.tallies import N_BINS
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.factors.pattern import PATTERN_RANK, Pattern
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.attacks.leave_one_out import Catalogue
from fastmc.kernels.simd.vector import LANES
from fastmc.linalg import sum_partners
from fastmc.runtime.workers import Workers, spans

_FOLDS = 5
_USERS_A_SPAN = 1 << 15
# On the scale log(z + 2), where both kinds of profile are nearly symmetric: a Student's t for each.
_LOWEST_Z = -1.2
_DRAWN_MEAN, _DRAWN_SPREAD, _DRAWN_DEGREES = 0.4, 0.45, 8
_REAL_DEGREES, _LEAST_SPREAD = 12, 0.25
_CLEAR_Z = 3.0  # the median that shows that real profiles are coherent
_LEAST_USERS = 50


@dataclass(frozen=True)
class Coherence:
    """How well each user's items go together: z deviations above items of equal popularity that are drawn by lot."""

    z: Array
    lengths: Array  # the user's items of which the other users tell something
    usable: Array  # marks the users of lengths at which most profiles are coherent

    @classmethod
    def of(cls, ratings: Ratings, catalogue: Catalogue, seed: int, workers: Workers) -> "Coherence":
        """Each fold of users is measured by the other folds' item vectors, so that no profile vouches for itself."""
        by_user = ratings.by_user
        z, lengths = np.zeros((2, by_user.n_rows))
        folds = np.random.default_rng(seed).permutation(by_user.n_rows) % _FOLDS
        for fold in range(_FOLDS if by_user.n_rows >= _LEAST_USERS else 0):
            others, held_out = folds != fold, np.flatnonzero(folds == fold)
            table, overlaps = _item_table(*_ratings_of(others, ratings, workers), catalogue, seed, workers)
            for span in spans(len(held_out), _USERS_A_SPAN):
                users = held_out[span]
                z[users], lengths[users] = _deviations(sum_partners(by_user.take(users), table, workers), overlaps)
        return cls(z, lengths, _usable(z, lengths))

    def evidence(self, genuine: Array) -> tuple[Array, Array]:
        """Log-likelihood ratios for "drawn by lot": each user's, and what a typical fake of that length would get.

        Real profiles get more coherent with their length. That line is fitted to the users, weighted by `genuine`.
        """
        found, typical, weights = np.zeros(len(self.z)), np.zeros(len(self.z)), genuine[self.usable] + 1e-9
        if len(weights):
            t, x = np.log(np.maximum(self.z[self.usable], _LOWEST_Z) + 2), np.log(self.lengths[self.usable])
            line, spread = _robust_line(x, t, weights)
            line = np.maximum(line, _DRAWN_MEAN)
            for out, at in (found, np.minimum(t, np.maximum(line, 2 * _DRAWN_MEAN) + spread)), (typical, _DRAWN_MEAN):
                drawn = _log_student(at, _DRAWN_MEAN, _DRAWN_SPREAD, _DRAWN_DEGREES)
                out[self.usable] = drawn - _log_student(at, line, spread, _REAL_DEGREES)
        return found, typical


def _ratings_of(users: Array, ratings: Ratings, workers: Workers) -> tuple[SparseRows, SparseRows]:
    """Those of the marked users, by user and by item."""
    by_user, by_item = ratings.by_user, ratings.by_item
    sides = (by_user, users.repeat(by_user.counts)), (by_item, recoded(by_item.columns, users))
    by_user, by_item = workers.map(lambda side: side[0].select(side[1]), sides)
    return by_user, by_item


def _item_table(
    by_user: SparseRows, by_item: SparseRows, catalogue: Catalogue, seed: int, workers: Workers
) -> tuple[Array, Array]:
    """For each item: its vector e, a mark for its bin, and ‖e‖². And tr(CD) for the covariances of any two bins.

    Vectors have unit length, and are then centred within their bin, so that popularity alone makes nothing coherent.
    """
    pattern = Pattern.of(by_user, by_item, seed, workers)
    weights = np.sqrt(pattern.denoised_strengths(by_user.counts, by_item.counts))
    weights[0] = 0  # popularity
    vectors = pattern.items * weights
    del pattern
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    bins = np.where(norms > 1e-6 * norms.max(), catalogue.bins, N_BINS)  # nothing is known of the rest
    table = aligned_zeros(len(vectors), PATTERN_RANK + LANES)

    def fill(place: int) -> Array:
        """Returns the bin's covariance."""
        items = np.flatnonzero(bins == place)
        shares = (catalogue.counts[items] / catalogue.counts[items].sum()).astype(np.float32)
        centred = vectors[items] / norms[items, None]
        centred -= shares @ centred
        table[items, :PATTERN_RANK], table[items, PATTERN_RANK + place] = centred, 1
        table[items, -1] = np.einsum("ij,ij->i", centred, centred)
        centred *= np.sqrt(shares)[:, None]
        return np.asarray(centred.T @ centred, np.float64).ravel()

    covariances = np.array(workers.map(fill, range(N_BINS)))
    return table, covariances @ covariances.T


def _deviations(sums: Array, overlaps: Array) -> tuple[Array, Array]:
    """From the sums of `_item_table`'s rows: z = Σ e·f over pairs of items, divided by its deviation under chance."""
    vectors, in_bins = sums[:, :PATTERN_RANK], sums[:, PATTERN_RANK:-1].astype(np.float64)
    variances = 2 * (in_bins * (in_bins @ overlaps - np.diag(overlaps))).sum(axis=1)
    pairs = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64) - sums[:, -1]
    return np.where(variances > 1e-6, pairs, 0) / np.sqrt(np.maximum(variances, 1e-6)), in_bins.sum(axis=1)


def _usable(z: Array, lengths: Array) -> Array:
    """The users from the least length on at which most of them are clearly coherent."""
    order = np.argsort(-lengths, kind="stable")
    sizes = np.arange(1, len(z) + 1)
    whole_cohort = np.append(np.diff(lengths[order]) < 0, True)
    fits = whole_cohort & (sizes >= _LEAST_USERS) & (2 * np.cumsum(z[order] > _CLEAR_Z) > sizes)
    return np.asarray(lengths >= max(2, lengths[order][fits].min(initial=np.inf)))


def _robust_line(x: Array, t: Array, weights: Array) -> tuple[Array, float]:
    """The fitted values and the spread of a regression with Student's errors."""
    trust = weights
    for _ in range(3):
        centred = x - np.average(x, weights=trust)
        line = np.average(t, weights=trust) + centred * (trust * centred * t).sum() / ((trust * centred**2).sum() + 1)
        spread = max(float(np.sqrt((trust * (t - line) ** 2).sum() / weights.sum())), _LEAST_SPREAD)
        trust = weights * (_REAL_DEGREES + 1) / (_REAL_DEGREES + ((t - line) / spread) ** 2)
    return line, spread


def _log_student(x: Array | float, mean: Array | float, spread: float, degrees: int) -> Array:
    constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(np.sqrt(degrees * np.pi) * spread)
    return np.asarray(constant - (degrees + 1) / 2 * np.log1p(((x - mean) / spread) ** 2 / degrees))
