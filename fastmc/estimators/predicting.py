"""The methods that predict likes."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import KINDS, Array, Kind
from fastmc.errors import InputError, check_choice
from fastmc.estimators import parquet_parts
from fastmc.estimators.base import FactorEstimator
from fastmc.estimators.predictions import checked_interval, prediction_frame
from fastmc.estimators.score_tables import score_table
from fastmc.io.queries import read_pairs, read_rated_pairs
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers
from fastmc.sharding.dask_workers import workers_for


class PredictMixin(FactorEstimator):
    """Predicts whether users like items."""

    _sorts_classes = False  # true after fit(X, y), as scikit-learn requires

    @property
    def classes_(self) -> Array:
        """The labels of a dislike and a like. After `fit(X, y)` they are sorted."""
        return self._labels[self._class_order]

    def predict_proba(self, X: Any, *, allow_unknown: bool = False) -> Array:
        """Predict the chances of a dislike and of a like.

        Parameters
        ----------
        X
            Pairs of user and item: a table, an (n, 2) array, a list of pairs, `Ratings` or a sparse matrix.
        allow_unknown
            Accept 100 or more users, or items, of which the model knows none.

        Returns
        -------
        ndarray of shape (n, 2)
            P(dislike) and P(like). After `fit(X, y)`, the columns are in the order of `classes_`.
        """
        p_like = self._p_like(X, allow_unknown)
        return np.column_stack([1 - p_like, p_like][self._class_order])

    def predict(self, X: Any, *, allow_unknown: bool = False) -> Array:
        """Predict the likelier answer.

        Parameters
        ----------
        X, allow_unknown
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (n,)
            The training labels if there were just two, and else True for a like.
        """
        is_liked = self._p_like(X, allow_unknown) > 0.5
        return self._labels[is_liked.astype(np.intp)]

    def predict_frame(self, X: Any, *, interval: float | None = None, allow_unknown: bool = False) -> pd.DataFrame:
        """Predict the chance of a like, as a table.

        Parameters
        ----------
        X, allow_unknown
            As for `predict_proba`.
        interval
            A probability, such as 0.9. It adds p_low and p_high, which bound the pair's true chance of a like with
            that probability, and logit_std, the standard deviation of its logit.

        Returns
        -------
        DataFrame
            A row for each pair: user, item, p_like, unseen_user and unseen_item. If the ratings had grades, such as
            stars, expected_rating follows p_like.
        """
        model = self.sound_model_
        checked = checked_interval(model, interval)
        with Workers(self.n_jobs) as workers:
            users, items = read_pairs(X, model.conventions, workers)
            return prediction_frame(model, users, items, workers, checked, self._allows_unknown(allow_unknown))

    def predict_to_parquet(
        self,
        folder: FilePath,
        X: Any,
        *,
        interval: float | None = None,
        client: Any = None,
        allow_unknown: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Write the rows of `predict_frame` as a folder of Parquet files, whole or not at all.

        Parameters
        ----------
        folder
            Where to write. It may hold parts that fastmc wrote earlier, which are replaced.
        X
            Pairs as for `predict_proba`, or files such as "pairs/*.parquet". Files and stores are read in parts.
        interval, allow_unknown
            As for `predict_frame`.
        client
            A Dask Client, or a scheduler's address, whose workers write the parts.
        overwrite
            Also replace files that fastmc did not write.

        Returns
        -------
        int
            The number of rows written.
        """
        model = self.sound_model_
        options = {"interval": checked_interval(model, interval), "allow_unknown": self._allows_unknown(allow_unknown)}
        with workers_for(client, self.n_jobs) as workers:
            return parquet_parts.write_predictions(model, X, options, folder, overwrite, workers)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, allow_unknown: bool = False) -> float:
        """Measure the accuracy on any ratings, those of the training included.

        Parameters
        ----------
        X, y
            Ratings, in any form that `fit` takes.
        sample_weight
            A weight for each row.
        allow_unknown
            As for `predict_proba`.

        Returns
        -------
        float
            The share of the ratings that are rightly called a like or a dislike.
        """
        model = self.sound_model_
        with Workers(self.n_jobs) as workers:
            allow_unknown = self._allows_unknown(allow_unknown)
            rows = read_rated_pairs(X, y, model.conventions, workers)
            p_like = model.probabilities(*model.pair_rows(rows.users, rows.items, allow_unknown), workers)
        weights = None if sample_weight is None else _checked_weights(sample_weight, rows.is_rated)
        return float(np.average((p_like > 0.5) == rows.liked, weights=weights))

    def scores(self, kind: Kind = "user", *, high_user: Any = None) -> pd.DataFrame:
        """Place the users, or the items, on the main axis. Passes do not count.

        For votes these are ideal points. For right and wrong answers they are ability and difficulty. A user likes
        an item with the logit slope × (the user's score − the item's score).

        Parameters
        ----------
        kind
            "user" or "item".
        high_user
            A user who is to have a positive score. By default, a higher score means more likes for most items.

        Returns
        -------
        DataFrame
            By id: score and its standard error score_se. For items also slope and slope_se.
        """
        check_choice("kind", kind, KINDS)
        with Workers(self.n_jobs) as workers:
            return score_table(self.model_, kind, high_user, workers)

    @property
    def _labels(self) -> Array:
        """The labels of a dislike and a like, in that order."""
        labels = self.model_.conventions.labels
        return np.array([False, True]) if labels is None else labels

    @property
    def _class_order(self) -> slice:
        dislike, like = self._labels
        return slice(None, None, -1 if self._sorts_classes and like < dislike else 1)

    def _p_like(self, pairs: Any, allow_unknown: bool) -> Array:
        model = self.sound_model_
        with Workers(self.n_jobs) as workers:
            users, items = read_pairs(pairs, model.conventions, workers)
            user_rows, item_rows = model.pair_rows(users, items, self._allows_unknown(allow_unknown))
            return model.probabilities(user_rows, item_rows, workers)


def _checked_weights(sample_weight: Any, is_rated: Array) -> Array:
    """The weights of the rows that hold a rating."""
    weights = np.asarray(sample_weight)
    has_one_for_each_row = weights.shape == is_rated.shape and weights.dtype.kind in "biuf"
    if not (has_one_for_each_row and np.isfinite(weights).all() and weights.min() >= 0 and weights[is_rated].any()):
        raise InputError(f"sample_weight must be {len(is_rated):,} numbers, one a row, none negative and not all 0.")
    return np.asarray(weights[is_rated])
