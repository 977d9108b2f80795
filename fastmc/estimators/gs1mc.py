"""The estimator."""

import copy
from collections.abc import Iterator
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.data.attributes import Attributes
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.ratings import Ratings, as_ratings
from fastmc.data.scale import Scale
from fastmc.errors import InputError, check_choice, check_flag, check_seed, check_whole, shown
from fastmc.estimators import parquet_parts
from fastmc.estimators.predictions import check_interval, prediction_frame
from fastmc.factors import fold_in as folding
from fastmc.factors.model import Model
from fastmc.factors.serialization import model_format
from fastmc.factors.serialization.diverged import spoiled_error
from fastmc.factors.serialization.privacy import without_history
from fastmc.factors.side import MAX_RANK
from fastmc.factors.solvers.solver import Progress
from fastmc.factors.training import Job, Settings, train
from fastmc.factors.warm_start import check_overlap
from fastmc.io.writers.output_kinds import MODEL
from fastmc.io.writers.outputs import check_output
from fastmc.ranking import recommender, similarity, top_n
from fastmc.runtime.archive import write_archive
from fastmc.runtime.dask_workers import workers_for
from fastmc.runtime.locations import FilePath
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

Ranking = Literal["pick_and_like", "like"]

_MOST_SWEEPS = {"variational": 100, "map": 500}
_BYTES_A_LISTED_ITEM = 100


class GS1MC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Group-specific one-bit matrix completion: predicts who will like what.

    The logit of "u likes i" is (p_u + s_u)·(q_i + t_i): a member's own factors plus those of its groups. The
    default solver keeps a variance for each factor and learns the regularisation, so there is nothing to tune.

    Parameters
    ----------
    rank
        The number of factors, from 1 to 256. By default 14, which grows to 30 and 62 while every factor earns
        its place; 3 for the map solver.
    like_at
        The lowest rating that is a like, or "mean" for those above the mean. By default, likes lie above the
        midpoint of the scale.
    scale
        The lowest and highest possible rating, where the training ratings may not show both.
    who_rated_what
        Whether the choice of items to rate informs the prior.
    graded
        Whether to learn from the grades among likes and among dislikes.
    solver
        "map" minimises the paper's objective: the logistic loss plus penalty × (‖P‖² + ‖S‖² + ‖Q‖² + ‖T‖²).
    penalty
        The map solver's λ; 2 by default.
    max_iter
        Cuts the fit short after this many sweeps.
    allow_unknown
        Accept queries and tables in which no id is known, in every method.
    n_jobs
        The number of threads; by default one a core. It does not change the result.
    random_state
        The seed.
    """

    _like_sorts_first = False

    def __init__(
        self,
        *,
        rank: int | None = None,
        like_at: float | Literal["mean"] | None = None,
        scale: tuple[float, float] | None = None,
        who_rated_what: bool = True,
        graded: bool = True,
        solver: Literal["variational", "map"] = "variational",
        penalty: float | None = None,
        max_iter: int | None = None,
        allow_unknown: bool = False,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.rank = rank
        self.like_at = like_at
        self.scale = scale
        self.who_rated_what = who_rated_what
        self.graded = graded
        self.solver = solver
        self.penalty = penalty
        self.max_iter = max_iter
        self.allow_unknown = allow_unknown
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        user_groups: Any = None,
        item_groups: Any = None,
        user_features: Any = None,
        item_features: Any = None,
        init: "GS1MC | None" = None,
        progress: Progress | None = None,
        client: Any = None,
        checkpoint: FilePath | None = None,
        allow_unknown: bool = False,
        allow_shrink: bool = False,
    ) -> Self:
        """Fit to `Ratings`, a table of user, item and rating, a sparse matrix, or two columns of ids and `y`.

        Groups are a mapping or a Series by id. Features are a frame by id, of numbers, categories or lists of
        tags; ids that have features and no ratings are predicted from them. `init` is an older model to start
        from, whose scale and rule for likes carry over. Ratings that would drop most of its users, items or
        ratings are refused, unless `allow_shrink=True`. `progress` is called after each sweep.

        `client` is a Dask Client, or a scheduler's address, whose workers make the passes over a store's ratings.
        `checkpoint` is a folder that keeps the state after each sweep; the same call then goes on from there.
        """
        settings = self._settings(allow_unknown)
        if init is not None and not isinstance(init, GS1MC):
            raise InputError(f"init must be a fitted GS1MC, not {type(init).__name__}. For a file, use fastmc.load.")
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes each sweep, not {shown(progress)}.")
        check_flag("allow_shrink", allow_shrink)
        older = None if init is None else init.model_
        if client is not None and not (isinstance(X, Ratings) and X.by_user.opener()):
            raise InputError("A cluster's workers read the ratings from a store. Make one with fastmc.prepare.")
        with workers_for(client, self.n_jobs) as workers:
            ratings = as_ratings(X, y, Request(TRIPLE) if older is None else older.request(), workers)
            attributes = _attributes(user_groups, item_groups, user_features, item_features, workers)
            scale = self._scale_of(ratings, older)
            if older is not None:
                check_overlap(older, ratings, settings.allow_unknown, allow_shrink)
            self.model_ = self._trained(Job(ratings, scale, attributes, settings, older, progress, checkpoint), workers)
        dislike, like = self._labels
        self._like_sorts_first = y is not None and bool(like < dislike)
        return self

    def fold_in(
        self,
        X: Any = None,
        y: Any = None,
        *,
        user_groups: Any = None,
        item_groups: Any = None,
        user_features: Any = None,
        item_features: Any = None,
        allow_unknown: bool = False,
    ) -> Self:
        """A new model that has also seen these ratings, of new and known users and items. This one is unchanged."""
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        if X is None and y is not None:
            raise InputError("y goes with two columns of ids as X, and X is missing.")
        folded = copy.copy(self)
        with Workers(self.n_jobs) as workers:
            ratings = None if X is None else as_ratings(X, y, model.request(), workers)
            attributes = _attributes(user_groups, item_groups, user_features, item_features, workers)
            grown, refits = folding.fold_in(model, ratings, attributes, allow_unknown, workers)
            folded.model_ = self._settled(grown, refits, workers)
        return folded

    def predict_proba(self, X: Any, *, allow_unknown: bool = False) -> Array:
        """P(dislike) and P(like) of each pair, in the shape (n, 2). After `fit(X, y)`, the order is `classes_`."""
        p_like = self._p_like(X, allow_unknown)
        return np.column_stack([p_like, 1 - p_like] if self._like_sorts_first else [1 - p_like, p_like])

    def predict(self, X: Any, *, allow_unknown: bool = False) -> Array:
        """The likelier answer for each pair: in the caller's labels if there were two, else as booleans."""
        is_liked = self._p_like(X, allow_unknown) > 0.5
        return self._labels[is_liked.astype(np.intp)]

    def predict_frame(self, X: Any, *, interval: float | None = None, allow_unknown: bool = False) -> pd.DataFrame:
        """A frame of user, item, p_like, unseen_user and unseen_item.

        With `interval=0.9`, also each prediction's uncertainty: p_low and p_high bound the pair's true
        chance of a like with that probability, and logit_std is the standard deviation of its logit.
        """
        check_interval(model := self.sound_model_, interval)
        with Workers(self.n_jobs) as workers:
            ids = model.pair_ids(X, workers)
            return prediction_frame(model, *ids, workers, interval, self._allows_unknown(allow_unknown))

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
        """Write the rows of `predict_frame` as a folder of Parquet files, whole or not at all. Returns their number.

        The pairs may also be files, such as "pairs/*.parquet". Those, and a store, are read a part at a time.
        It replaces an older folder of parts, and other files only with `overwrite=True`.
        """
        check_interval(model := self.sound_model_, interval)
        options = {"interval": interval, "allow_unknown": self._allows_unknown(allow_unknown)}
        with workers_for(client, self.n_jobs) as workers:
            return parquet_parts.write_predictions(model, X, options, folder, overwrite, workers)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, allow_unknown: bool = False) -> float:
        """The accuracy on ratings, given in any form that `fit` takes."""
        model = self.sound_model_
        with Workers(self.n_jobs) as workers:
            held_out = model.held_out(X, y, self._allows_unknown(allow_unknown), workers)
            p_like = model.probabilities(held_out.user_rows, held_out.item_rows, workers)
        weights = None if sample_weight is None else _weights(sample_weight, held_out.rated)
        return float(np.average((p_like > 0.5) == held_out.liked, weights=weights))

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: Ranking = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        allow_unknown: bool = False,
    ) -> pd.DataFrame:
        """The best `n` unrated items for one user, several, or all: a frame of user, item, rank, score and p_like.

        The score is the chance that the user picks the item times P(like), or with by="like" P(like) alone.
        `candidates` lists the items to choose from. `exclude` lists items, or is a table of user and item pairs, or
        maps each user to items. An unknown user gets what most people pick and like.
        """
        with Workers(self.n_jobs) as workers:
            query = self._query(users, n, by, candidates, exclude, allow_unknown, workers)
            _check_frame(len(query.rows) * query.n, "Use recommend_batches.")
            return top_n.joined([query.frame(batch, workers) for batch in query.batches])

    def recommend_batches(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: Ranking = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        allow_unknown: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """The rows of `recommend`, in frames of about a million rows at most."""
        with Workers(self.n_jobs) as workers:
            query = self._query(users, n, by, candidates, exclude, allow_unknown, workers)
        return self._frames(query)

    def recommend_to_parquet(
        self,
        folder: FilePath,
        users: Any = None,
        n: int = 10,
        *,
        by: Ranking = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        client: Any = None,
        allow_unknown: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Write the rows of `recommend` as a folder of Parquet files, whole or not at all. Returns their number.

        It replaces an older folder of parts, and other files only with `overwrite=True`.
        """
        with workers_for(client, self.n_jobs) as workers:
            query = self._query(users, n, by, candidates, exclude, allow_unknown, workers)
            return parquet_parts.write_lists(query, folder, overwrite, workers)

    def similar_items(self, items: Any = None, n: int = 10, *, allow_unknown: bool = False) -> pd.DataFrame:
        """The `n` items that the same people most pick and like: a frame of item, similar_item, rank and score."""
        model, n = self.sound_model_, top_n.list_length(self.sound_model_, n)
        with Workers(self.n_jobs) as workers:
            ids, rows = top_n.queried(model.items, items, self._allows_unknown(allow_unknown), workers)
            _check_frame(len(rows) * n, "Ask for fewer.")
            return top_n.joined([*similarity.similar_items(model, ids, rows, n, workers)])

    def save(self, path: FilePath, *, history: bool = True, overwrite: bool = False) -> None:
        """Write the model to one file, whole or not at all. It holds who rated what, unless `history=False`.

        It replaces an older model, and any other file only with `overwrite=True`.
        """
        model = self.sound_model_
        check_output(path, MODEL, overwrite)
        with Workers(self.n_jobs) as workers:
            if not check_flag("history", history) or model.history is None:
                model = without_history(model, workers)
            write_archive(path, *self._packed(model, workers))

    @property
    def model_(self) -> Model:
        """The fitted state, for the rest of the package."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first, or load a model with fastmc.load."
            )
        return self._model

    @model_.setter
    def model_(self, model: Model) -> None:
        self._model = model

    @property
    def sound_model_(self) -> Model:
        """The fitted state, for all that reads its factors."""
        if self.model_.is_spoiled:
            raise spoiled_error()
        return self.model_

    @property
    def loss_curve_(self) -> list[float]:
        """After each sweep: the map solver's objective, or else the log-loss on a sample of the ratings."""
        return self.model_.losses

    @property
    def n_iter_(self) -> int:
        """The number of sweeps made."""
        return len(self.model_.losses)

    @property
    def converged_(self) -> bool:
        """Whether the stopping rule ended the fit, and not `max_iter`."""
        return self.model_.converged

    @property
    def scale_(self) -> Scale:
        """The scale of the ratings, and the rule for what is a like."""
        return self.model_.scale

    @property
    def classes_(self) -> Array:
        """The labels of a dislike and a like. After `fit(X, y)` they are sorted, as scikit-learn requires."""
        return self._labels[::-1] if self._like_sorts_first else self._labels

    @property
    def rank_(self) -> int:
        return self.model_.users.side.rank

    @property
    def user_factors_(self) -> pd.DataFrame:
        """Each user's bias and mean factors, group offsets included."""
        return self.sound_model_.users.factor_frame()

    @property
    def item_factors_(self) -> pd.DataFrame:
        """Each item's bias and mean factors, group offsets included."""
        return self.sound_model_.items.factor_frame()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _solver(self) -> str:
        return self.solver

    @property
    def _labels(self) -> Array:
        """Of a dislike and a like."""
        return np.array([False, True]) if self.model_.labels is None else self.model_.labels

    def _allows_unknown(self, in_this_call: bool) -> bool:
        return check_flag("allow_unknown", in_this_call) | check_flag("allow_unknown", self.allow_unknown)

    def _p_like(self, pairs: Any, allow_unknown: bool) -> Array:
        model = self.sound_model_
        with Workers(self.n_jobs) as workers:
            rows = model.pair_rows(*model.pair_ids(pairs, workers), self._allows_unknown(allow_unknown))
            return model.probabilities(*rows, workers)

    def _query(
        self, users: Any, n: Any, by: str, candidates: Any, exclude: Any, allow_unknown: bool, workers: Workers
    ) -> recommender.Query:
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        n = top_n.list_length(model, n)
        ids, rows = top_n.queried(model.users, users, allow_unknown, workers)
        return recommender.Recommender(model, by, candidates, exclude, allow_unknown, workers).query(ids, rows, n)

    def _frames(self, query: recommender.Query) -> Iterator[pd.DataFrame]:
        for batch in query.batches:
            with Workers(self.n_jobs) as workers:  # not held while the caller works
                frame = query.frame(batch, workers)
            yield frame

    def _trained(self, job: Job, workers: Workers) -> Model:
        return train(job, workers)

    def _settled(self, model: Model, refits: list[folding.Refit], workers: Workers) -> Model:
        """A subclass's last word on a fold-in."""
        return model

    def _packed(self, model: Model, workers: Workers) -> tuple[dict[str, Any], dict[str, Array]]:
        document, arrays = model_format.packed(model, model.pattern(workers))
        parameters = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        return {
            "format": model_format.FORMAT,
            "estimator": "GS1MC",
            "parameters": parameters,
            "model": document,
        }, arrays

    def _settings(self, allow_unknown: bool) -> Settings:
        check_choice("solver", self._solver, tuple(_MOST_SWEEPS))
        for name in "who_rated_what", "graded":
            check_choice(name, getattr(self, name), (True, False))
        if self.penalty is not None:
            if self._solver != "map":
                raise InputError('penalty is for solver="map". The default solver learns its own regularisation.')
            if not isinstance(self.penalty, Real) or not 1e-6 <= self.penalty <= 1e9:
                raise InputError(f"penalty must be a number from 1e-6 to 1e9, not {shown(self.penalty)}.")
        return Settings(
            self._solver,
            None if self.rank is None else check_whole("rank", self.rank, 1, MAX_RANK),
            self.penalty,
            bool(self.who_rated_what),
            _MOST_SWEEPS[self._solver] if self.max_iter is None else check_whole("max_iter", self.max_iter, 1),
            check_seed(self.random_state),
            self._allows_unknown(allow_unknown),
        )

    def _scale_of(self, ratings: Ratings, older: Model | None) -> Scale:
        values, counts = ratings.values, ratings.value_counts
        if older is None:
            scale = Scale.of(values, counts, self.like_at, self.scale)
        else:
            scale = older.scale
            scale.check_agrees(values, counts, self.like_at, self.scale)
        return scale.for_training(values, counts, graded=self.graded and self._solver != "map")


def _weights(sample_weight: Any, is_rated: Array) -> Array:
    """The weights of the rows that hold a rating."""
    weights = np.asarray(sample_weight)
    is_one_a_row = weights.shape == is_rated.shape and weights.dtype.kind in "biuf"
    if not (is_one_a_row and np.isfinite(weights).all() and weights.min() >= 0 and weights[is_rated].any()):
        raise InputError(f"sample_weight must be {len(is_rated):,} numbers, one a row, none negative and not all 0.")
    return np.asarray(weights[is_rated])


def _check_frame(n_rows: int, way_out: str) -> None:
    check_memory(_BYTES_A_LISTED_ITEM * n_rows, f"A frame of {n_rows:,} rows", way_out)


def _attributes(
    user_groups: Any, item_groups: Any, user_features: Any, item_features: Any, workers: Workers
) -> tuple[list[Attributes], list[Attributes]]:
    of_users = Attributes.of("user", user_groups, user_features, workers)
    return of_users, Attributes.of("item", item_groups, item_features, workers)
