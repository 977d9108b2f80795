"""The scores of users and items on the main axis, as tables."""

from typing import Any

import pandas as pd

from fastmc._typing import Kind
from fastmc.data.ids import IdMap, mask_without
from fastmc.errors import InputError, shown
from fastmc.factors.ideal_points import IdealPoints
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.factors.passes import likes_and_dislikes
from fastmc.runtime.workers import Workers


def score_table(model: Model, kind: Kind, high_user: Any, workers: Workers) -> pd.DataFrame:
    """The scores are fitted to the model's history on first use."""
    history = model.history
    if history is None:
        raise InputError("Scores are fitted to who rated what, but the model was saved without it (history=False).")
    points = cached(model, "scores", lambda: IdealPoints.of(likes_and_dislikes(history, model.conventions), workers))
    if high_user is not None and _score_of(high_user, model.users.ids, points, workers) < 0:
        points = points.mirrored()
    if kind == "user":
        columns = dict(zip(("score", "score_se"), points.users, strict=True))
    else:
        columns = dict(zip(("score", "score_se", "slope", "slope_se"), points.items, strict=True))
    return pd.DataFrame(columns, pd.Index(model.population(kind).ids.ids, name=kind), copy=True)


def _score_of(user: Any, users: IdMap, points: IdealPoints, workers: Workers) -> float:
    is_named = ~mask_without(users, [user], "user", True, workers)
    scores = points.users.scores[is_named]
    if not scores.any():
        raise InputError(f"The user {shown(user)} has no likes or dislikes here, so cannot mark the high end.")
    return float(scores[0])
