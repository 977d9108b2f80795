"""The figures of P(like), added up over pieces of a test. Their memory does not grow with its size."""

import threading
from typing import NamedTuple

import numpy as np

from fastmc import metrics
from fastmc._typing import Array
from fastmc.evaluation.result import PREDICTION_FIGURES
from fastmc.kernels import counting_sort

# The AUC of more ratings than this comes from a histogram of their logits, in which those of one bin are ties.
_MOST_SORTED = 1 << 18
_N_LOGIT_BINS = 1 << 16  # with so many, the AUC changes by less than a hundredth of its standard error
_LARGEST_LOGIT = 16


class BinSums(NamedTuple):
    """Sums over the ratings in each bin of P(like). Each field has the bins as its last axis."""

    sizes: Array
    predicted: Array
    likes: Array
    losses: Array
    n_right: Array

    @classmethod
    def by_group(cls, liked: Array, p_like: Array, groups: Array, n_groups: int) -> "BinSums":
        keys = groups * metrics.N_CALIBRATION_BINS + metrics.bin_numbers(p_like)
        terms = None, p_like, liked, metrics.losses(liked, p_like), metrics.is_right(liked, p_like)
        n_keys = n_groups * metrics.N_CALIBRATION_BINS
        return cls(*(np.bincount(keys, term, n_keys).reshape(n_groups, -1) for term in terms))

    def calibration(self) -> tuple[Array, Array, Array]:
        return metrics.bin_rates(self.sizes.astype(np.int64), self.predicted, self.likes)

    def figures(self, auc: float) -> dict[str, float]:
        size = self.sizes.sum()
        calibration_error = metrics.mean_gap(*self.calibration())
        values = self.n_right.sum() / size, self.losses.sum() / size, auc, calibration_error
        return dict(zip(PREDICTION_FIGURES, map(float, values), strict=True))


class AucTally:
    """Takes `n_ratings` predictions, in any pieces and from any threads. Their order does not matter."""

    def __init__(self, n_ratings: int) -> None:
        self._pieces: list[tuple[Array, Array]] = []
        self._counts = np.zeros(2 * _N_LOGIT_BINS, np.int64) if n_ratings > _MOST_SORTED else None
        self._lock = threading.Lock()

    def add(self, liked: Array, p_like: Array) -> None:
        if self._counts is None:
            self._pieces.append((liked, p_like))
            return
        with np.errstate(divide="ignore"):
            logits = np.log(p_like / (1 - p_like))
        bins = ((logits + _LARGEST_LOGIT) * (_N_LOGIT_BINS / 2 / _LARGEST_LOGIT)).clip(0, _N_LOGIT_BINS - 1)
        keys = 2 * bins.astype(np.uint32) + liked
        with self._lock:
            counting_sort.count_keys(keys, self._counts)

    def auc(self) -> float:
        if self._counts is None:
            return metrics.auc(*map(np.concatenate, zip(*self._pieces, strict=True)))
        return metrics.auc_of_counts(self._counts[1::2], self._counts[::2])
