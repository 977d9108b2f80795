"""Predictions as a table."""

from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.coding import Coded
from fastmc.errors import ArgumentError, InputError, shown
from fastmc.factors.model import Model
from fastmc.factors.side import logits
from fastmc.factors.uncertainty import VarianceRules, logit_variances, variance_rules
from fastmc.kernels.factors.likelihood_terms import moderation, sigmoid
from fastmc.runtime.workers import Workers, spans

_PAIRS_IN_CACHE = 1 << 15


class Interval(NamedTuple):
    probability: float
    variance_rules: VarianceRules


def checked_interval(model: Model, interval: Any) -> Interval | None:
    if interval is None:
        return None
    if not isinstance(interval, Real) or not 0 < float(interval) < 1:
        raise ArgumentError("interval", f"must be a probability between 0 and 1, such as 0.9, not {shown(interval)}.")
    if not model.has_variances:
        raise InputError(f'solver="{model.solver}" keeps no uncertainty. Fit with the default solver.')
    return Interval(float(interval), variance_rules(model))


def prediction_frame(
    model: Model, users: Coded, items: Coded, workers: Workers, interval: Interval | None, allow_unknown: bool
) -> pd.DataFrame:
    """The rows of `predict_frame` for these pairs."""
    user_rows, item_rows = model.pair_rows(users, items, allow_unknown)
    p_like = model.probabilities(user_rows, item_rows, workers)
    columns = {"user": users.distinct[users.codes], "item": items.distinct[items.codes], "p_like": p_like}
    if model.scale.has_grades:
        columns["expected_rating"] = _expected_ratings(model, user_rows, item_rows, p_like, workers)
    if interval is not None:
        columns |= _interval_columns(model, user_rows, item_rows, p_like, interval)
    columns["unseen_user"] = model.users.counts[user_rows] == 0
    columns["unseen_item"] = model.items.counts[item_rows] == 0
    return pd.DataFrame(columns, copy=False)


def _expected_ratings(model: Model, user_rows: Array, item_rows: Array, p_like: Array, workers: Workers) -> Array:
    users = model.users.side
    items = model.items.side
    values = model.scale.level_values
    out = np.empty(len(p_like))

    def fill(span: slice) -> None:
        means, variances = logits(users, items, user_rows[span], item_rows[span])
        shifts = users.shifts.take(user_rows[span], axis=0) + items.shifts.take(item_rows[span], axis=0)
        if_disliked = model.likelihood.expected_grade(False, values, means, variances, shifts[:, 0])
        if_liked = model.likelihood.expected_grade(True, values, means, variances, shifts[:, 1])
        out[span] = if_disliked + p_like[span] * (if_liked - if_disliked)

    workers.map(fill, spans(len(out), _PAIRS_IN_CACHE))
    return out


def _interval_columns(
    model: Model, user_rows: Array, item_rows: Array, p_like: Array, interval: Interval
) -> dict[str, Array]:
    variances = logit_variances(model, interval.variance_rules, user_rows, item_rows)
    means = np.log(p_like / (1 - p_like)) / moderation(variances)  # so that the mean of σ(logit) is P(like)
    deviations = np.sqrt(variances)
    margins = NormalDist().inv_cdf((1 + interval.probability) / 2) * deviations
    # P(like) is moderated towards ½, so it can lie outside a narrow interval. That interval is widened to hold it.
    return {
        "p_low": np.minimum(sigmoid(means - margins), p_like),
        "p_high": np.maximum(sigmoid(means + margins), p_like),
        "logit_std": deviations,
    }
