"""The lists that need no model: the most liked items, of all time and of late."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.rows import ReadableRows
from fastmc.factors.history import Times
from fastmc.ranking.factor_scorers import PopularityScorer
from fastmc.ranking.scorer import Scorer, ScoreRule
from fastmc.runtime.workers import spans

_HALF_LIVES = 0.5 ** np.arange(13)  # as shares of the time that the likes span
_STRAY_SHARE = 0.001  # of the times, at each end: they may be slips
_MOST_SAMPLED = 1 << 20  # likes that choose the half-life; more would take longer, and choose the same
_LATEST_SHARES = 0.01, 0.2  # the least and the most of the likes on which a half-life is tried
_N_RANKED = 50  # items by which a half-life is judged; with fewer, luck would choose it
_TIE_BREAK = 1e-9  # of all-time popularity, for the items whose likes have all faded


class SameForAllScorer(PopularityScorer):
    """One score for each item, whoever asks."""

    rule = ScoreRule.DOT


def popularity_scorers(
    history: ReadableRows, first_like: int, times: Times | None, test_share: float
) -> dict[str, Scorer]:
    """By name. `test_share` is the size of the test as a share of the history."""
    counts = np.zeros(history.n_columns, np.int64)
    for cells in spans(history.n_cells):
        items, levels = history.cells(cells)
        counts += histogram(items[levels >= first_like], len(counts))
    scorers: dict[str, Scorer] = {"popularity": SameForAllScorer(counts)}
    recent = None if times is None else _recent_counts(history, first_like, times, test_share)
    if recent is not None:
        scorers["recent_popularity"] = SameForAllScorer(recent + _TIE_BREAK * counts)
    return scorers


def _faded_counts(items: Array, ages: Array, half_life: float, n_items: int) -> Array:
    """Each item's count, in which a like weighs half for each half-life of its age."""
    return np.bincount(items, np.exp2(-np.maximum(ages, 0) / half_life), n_items)


def _recent_counts(history: ReadableRows, first_like: int, times: Times, test_share: float) -> Array | None:
    """Faded counts, with the half-life that best foretells the history's own latest likes. None if no time passes."""
    sample = np.arange(0, history.n_cells, 1 + history.n_cells // _MOST_SAMPLED)
    items, levels = history.cells(sample)
    sample_times = times.numbers(history, sample)
    is_used = (levels >= first_like) & np.isfinite(sample_times)
    if not is_used.any():
        return None
    sample_times = sample_times[is_used]
    latest_share = np.clip(test_share, *_LATEST_SHARES)
    start, cut, now = np.quantile(sample_times, [_STRAY_SHARE, 1 - latest_share, 1 - _STRAY_SHARE], method="lower")
    if start == now:
        return None
    half_life = _best_half_life(items[is_used], cut - sample_times, (now - start) * _HALF_LIVES, history.n_columns)
    counts = np.zeros(history.n_columns)
    for cells in spans(history.n_cells):
        items, levels = history.cells(cells)
        is_like = levels >= first_like
        ages = now - times.numbers(history, cells)[is_like]
        counts += _faded_counts(items[is_like], ages, half_life, len(counts))
    return counts


def _best_half_life(items: Array, ages: Array, half_lives: Array, n_items: int) -> float:
    """The one under which the older likes rank the others, those without a positive age, highest."""
    is_older = ages > 0
    later_counts = np.bincount(items[~is_older], minlength=n_items)
    discounts = 1 / np.log2(np.arange(min(_N_RANKED, n_items)) + 2)

    def gain(half_life: float) -> float:
        counts = _faded_counts(items[is_older], ages[is_older], half_life, n_items)
        best = np.argsort(-counts, kind="stable")[: len(discounts)]
        return float(later_counts[best] @ discounts)

    return float(max(half_lives, key=gain))
