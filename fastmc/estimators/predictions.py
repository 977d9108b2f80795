"""Predictions as a table."""

from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from fastmc.data.tables import Coded
from fastmc.errors import InputError, shown
from fastmc.factors.model import Model
from fastmc.factors.side import logits
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.runtime.workers import Workers


def check_interval(model: Model, interval: Any) -> None:
    if interval is not None and (not isinstance(interval, Real) or not 0 < float(interval) < 1):
        raise InputError(f"interval must be a probability between 0 and 1, such as 0.9, not {shown(interval)}.")
    if interval is not None and model.solver == "map":
        raise InputError('solver="map" keeps no uncertainty. Fit with the default solver.')


def prediction_frame(
    model: Model, users: Coded, items: Coded, workers: Workers, interval: float | None, allow_unknown: bool
) -> pd.DataFrame:
    rows = model.pair_rows(users, items, allow_unknown)
    columns = {"user": users.distinct[users.codes], "item": items.distinct[items.codes]}
    columns["p_like"] = model.probabilities(*rows, workers)
    if interval is not None:
        means, variances = logits(model.users.side, model.items.side, *rows).astype(np.float64)
        reach = NormalDist().inv_cdf((1 + interval) / 2) * np.sqrt(variances)
        columns["p_low"] = np.minimum(sigmoid(means - reach), columns["p_like"])
        columns["p_high"] = np.maximum(sigmoid(means + reach), columns["p_like"])
        columns["logit_std"] = np.sqrt(variances)
    columns["unseen_user"] = model.users.counts[rows[0]] == 0
    columns["unseen_item"] = model.items.counts[rows[1]] == 0
    return pd.DataFrame(columns, copy=False)
