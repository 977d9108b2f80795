"""Cross-validation over random folds."""

import itertools
from typing import Any

import pandas as pd

from fastmc.data.columns import Request
from fastmc.data.conversion import as_ratings
from fastmc.data.meaning import Meaning
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError, check_whole
from fastmc.estimators.base import parameters_of
from fastmc.estimators.model_file import PlainEstimator
from fastmc.estimators.plain_implicit_recommender import PlainImplicitRecommender
from fastmc.evaluation.holdout import check_estimator, evaluate
from fastmc.runtime.workers import Workers

# The options of `fit` that cannot be used for folds, and why.
_REFUSED_OPTIONS = {
    "init": "an older model may have seen the ratings that a fold holds out",
    "checkpoint": "a checkpoint belongs to one fit, and each fold has its own",
}


def cross_validate(
    model: PlainEstimator,
    ratings: Any,
    folds: int = 5,
    *,
    random_state: int | None = 0,
    top: int = 10,
    **fit_options: Any,
) -> pd.DataFrame:
    """Split the ratings into random folds, and test on each fold a copy of the model that is fitted to the others.

    Parameters
    ----------
    model
        A `GS1MC`, a `CDMC` or an `ImplicitRecommender`. Only its parameters are used, and it is not changed.
    ratings
        `Ratings`, a table or a sparse matrix, as the model's `fit` takes them.
    folds
        The number of folds.
    random_state
        The seed of the split.
    top
        The length of the lists for NDCG and recall.
    **fit_options
        Passed to each `fit`. `init` and `checkpoint` are refused, and `client` needs a store.

    Returns
    -------
    DataFrame
        A row for each fold, with the figures of `evaluate`. Those of the rivals begin with "baseline_", "popularity_"
        and "recent_popularity_".
    """
    check_estimator(model)
    check_whole("top", top, 1)
    for name, reason in _REFUSED_OPTIONS.items():
        if fit_options.get(name) is not None:
            raise InputError(f"cross_validate takes no {name}=: {reason}.")
    allow_unknown = fit_options.get("allow_unknown", False)
    request = Request.for_fitting(Meaning(is_implicit=isinstance(model, PlainImplicitRecommender)), {}, None)
    with Workers(model.n_jobs) as workers:
        all_ratings = as_ratings(ratings, None, request, workers)

    def figures_of(train: Ratings, test: Ratings) -> dict[str, float]:
        fitted = type(model)(**parameters_of(model)).fit(train, **fit_options)
        result = evaluate(fitted, test, top=top, allow_unknown=allow_unknown)
        figures = dict(result.figures)
        for rival in "baseline", "popularity", "recent_popularity":
            figures |= {f"{rival}_{name}": value for name, value in (getattr(result, rival) or {}).items()}
        return figures

    splits = all_ratings.folds(folds, random_state, n_jobs=model.n_jobs)
    # The variables of a loop would keep one fold's copy of the ratings in memory while the next is made.
    rows = list(itertools.starmap(figures_of, splits))
    return pd.DataFrame(rows, index=pd.RangeIndex(1, folds + 1, name="fold"))
