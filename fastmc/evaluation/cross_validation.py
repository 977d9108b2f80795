"""Cross-validation over random folds."""

import itertools
from typing import Any

import pandas as pd
from sklearn.base import clone

from fastmc.data.columns import TRIPLE, Request
from fastmc.data.conversion import as_ratings
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError, check_whole
from fastmc.estimators.gs1mc import GS1MC
from fastmc.evaluation.holdout import check_estimator, evaluate
from fastmc.runtime.workers import Workers

# The options of `fit` that cannot be used for folds, and why.
_REFUSED_OPTIONS = {
    "init": "an older model may have seen the ratings that a fold holds out",
    "checkpoint": "a checkpoint belongs to one fit, and each fold has its own",
    "client": "a cluster reads a store, and the folds lie in memory",
}


def cross_validate(
    model: GS1MC, ratings: Any, folds: int = 5, *, random_state: int | None = 0, top: int = 10, **fit_options: Any
) -> pd.DataFrame:
    """Split the ratings into random folds, and test on each fold a copy of the model that is fitted to the others.

    Parameters
    ----------
    model
        A `GS1MC` or a `CDMC`. Only its parameters are used, and it is not changed.
    ratings
        `Ratings`, a table of user, item and rating, or a sparse matrix.
    folds
        The number of folds.
    random_state
        The seed of the split.
    top
        The length of the lists for NDCG and recall.
    **fit_options
        Passed to each `fit`. `init`, `checkpoint` and `client` are refused.

    Returns
    -------
    DataFrame
        A row for each fold, with the figures of `evaluate`. Those of the baseline begin with "baseline_".
    """
    check_estimator(model)
    check_whole("top", top, 1)
    for name, reason in _REFUSED_OPTIONS.items():
        if fit_options.get(name) is not None:
            raise InputError(f"cross_validate takes no {name}=: {reason}.")
    allow_unknown = fit_options.get("allow_unknown", False)
    with Workers(model.n_jobs) as workers:
        all_ratings = as_ratings(ratings, None, Request(TRIPLE), workers)

    def figures_of(train: Ratings, test: Ratings) -> dict[str, float]:
        fitted = clone(model).fit(train, **fit_options)
        result = evaluate(fitted, test, top=top, allow_unknown=allow_unknown)
        return result.figures | {f"baseline_{name}": value for name, value in result.baseline.items()}

    splits = all_ratings.folds(folds, random_state, n_jobs=model.n_jobs)
    # The variables of a loop would keep one fold's copy of the ratings in memory while the next is made.
    rows = list(itertools.starmap(figures_of, splits))
    return pd.DataFrame(rows, index=pd.RangeIndex(1, folds + 1, name="fold"))
