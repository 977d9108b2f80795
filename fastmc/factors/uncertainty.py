"""The variance of a pair's true logit. The posterior alone understates it, as it omits the factors that were missed.

A fit finds a factor only if its variance is above a threshold, which falls as the ratings get denser. If some factors
lie near that threshold, there are probably more below it. The constants were fitted to generated ratings of rank 3 to
25, with falling and with equal strengths, at 5 to 300 ratings a user, so that 90% intervals cover about 90%.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.factors.side import Side, logits
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.factors.likelihood_terms import expected_sigmoid
from fastmc.runtime.workers import spans

_SAMPLED_PAIRS = 8192  # enough for the factors' strengths within a few percent
_PAIRS_AT_ONCE = 1 << 15

# A factor's strength is its variance over the threshold. These are the strengths at which it counts half as:
_FOUND = 0.37
_NEAR_THRESHOLD = 0.62
_FAR_ABOVE_THRESHOLD = 4.2
_RELIABLE = 80  # the posterior variance of a weaker factor says little about one pair, and a common one replaces it

# The common variance of the weak factors, as a multiple of the threshold, and its limit.
_WEAK_VARIANCE = 8.5
_MAX_WEAK_VARIANCE = 1.6

# The variance of the missed factors, for each factor near the threshold: a power of the threshold, up to a limit.
_MISSED_VARIANCE = 820
_MISSED_POWER = 2
_MAX_MISSED_VARIANCE = 0.87
_NEAR_IF_NONE_FOUND = 2  # a fit that finds no factor counts as having so many near the threshold

# Many factors near the threshold mean that the strengths fall slowly, so that much more lies below it. Each factor
# beyond the usual number adds this multiple of the threshold, without a limit.
_USUAL_NEAR = 1.7
_VARIANCE_PER_FURTHER_NEAR = 3.3


class _VarianceRule(NamedTuple):
    """A logit's variance is a weighted sum over the columns of the posterior, plus a constant."""

    column_weights: Array
    added: float

    def variances(self, users: Side, items: Side, item_rows: Array) -> Array:
        """`users` has a row for each pair."""
        scales = np.array([np.sqrt(self.column_weights), self.column_weights], np.float32)  # of means and variances
        weighted = replace(users, factors=aligned_copy(users.factors * scales))
        _, variances = logits(weighted, items, np.arange(len(users), dtype=np.uint32), item_rows)
        return np.asarray(variances + self.added)


VarianceRules = tuple[_VarianceRule, _VarianceRule]


def variance_rules(model: Model) -> VarianceRules:
    """They depend on all of the model's users."""
    return cached(model, "variance rules", lambda: _variance_rules(model))


def logit_variances(model: Model, rules: VarianceRules, user_rows: Array, item_rows: Array) -> Array:
    """For each pair of rows."""
    variances = np.empty(len(user_rows))
    for span in spans(len(variances), _PAIRS_AT_ONCE):
        users = model.users.side.take(user_rows[span])
        variances[span] = np.maximum(*(rule.variances(users, model.items.side, item_rows[span]) for rule in rules))
    return variances


def _variance_rules(model: Model) -> VarianceRules:
    """The usual rule, and a floor for rows with few ratings: their whole posterior in the factors that were found."""
    threshold, strengths = _threshold_and_strengths(model)
    is_found = _soft_step(strengths, _FOUND)
    is_near = _soft_step(strengths, _NEAR_THRESHOLD, power=2) * (1 - _soft_step(strengths, _FAR_ABOVE_THRESHOLD))
    n_near = is_near.sum() + _NEAR_IF_NONE_FOUND * (1 - is_found.max())
    missed = _limited(_MISSED_VARIANCE * threshold**_MISSED_POWER * n_near, _MAX_MISSED_VARIANCE)
    missed += _VARIANCE_PER_FURTHER_NEAR * threshold * max(0.0, float(is_near.sum()) - _USUAL_NEAR)
    weak = _limited(_WEAK_VARIANCE * threshold, _MAX_WEAK_VARIANCE)

    reliabilities, found = np.ones((2, model.users.side.width))
    reliabilities[model.users.side.factor_columns] = strengths / (strengths + _RELIABLE)
    found[model.users.side.factor_columns] = is_found
    return _VarianceRule(reliabilities, weak + missed), _VarianceRule(found, 0.0)


def _threshold_and_strengths(model: Model) -> tuple[float, Array]:
    """The threshold is 1 / (the mean p(1 − p) × the geometric mean of a rating's two row lengths)."""
    users = model.users
    items = model.items
    user_rows = _rows_by_count(users.counts)
    item_rows = np.random.default_rng(0).permutation(_rows_by_count(items.counts))
    p_like = expected_sigmoid(*logits(users.side, items.side, user_rows, item_rows).astype(np.float64))
    row_length = np.sqrt(users.counts[user_rows].mean() * items.counts[item_rows].mean())
    threshold = float(1 / (np.mean(p_like * (1 - p_like)) * row_length))

    columns = users.side.factor_columns
    user_squares = np.mean(users.side.means[user_rows, columns] ** 2, axis=0, dtype=np.float64)
    item_squares = np.mean(items.side.means[item_rows, columns] ** 2, axis=0, dtype=np.float64)
    return threshold, np.asarray(user_squares * item_squares / threshold)


def _rows_by_count(counts: Array) -> Array:
    """The rows of evenly spaced ratings."""
    ends = np.cumsum(counts)
    places = np.arange(_SAMPLED_PAIRS) * ends[-1] // _SAMPLED_PAIRS
    return np.asarray(ends.searchsorted(places, "right"), np.uint32)


def _soft_step(values: Array, middle: float, power: int = 4) -> Array:
    return np.asarray(values**power / (values**power + middle**power))


def _limited(value: float, limit: float) -> float:
    """About the value while it is small, and never above the limit."""
    return float(limit * value / (limit + value))
