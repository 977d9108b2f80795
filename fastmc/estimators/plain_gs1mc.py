"""What `GS1MC` does, without scikit-learn's bases."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, NamedTuple

from typing_extensions import Self

from fastmc.data.columns import TRIPLE, Request
from fastmc.data.conventions import Conventions
from fastmc.data.conversion import as_ratings
from fastmc.data.ratings import Ratings
from fastmc.data.scale import Scale
from fastmc.errors import ArgumentError, InputError, check_choice, check_flag, check_seed, check_whole, shown
from fastmc.estimators.base import check_is_stored
from fastmc.estimators.life_cycle import LifeCycleMixin, attribute_tables
from fastmc.estimators.predicting import PredictMixin
from fastmc.estimators.recommending import RecommendMixin
from fastmc.factors.model import Model
from fastmc.factors.side import MAX_RANK
from fastmc.factors.solvers.registry import SOLVERS
from fastmc.factors.solvers.solver import Progress, Solver
from fastmc.factors.training import Job, Settings, train
from fastmc.factors.warm_start import check_overlap
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers
from fastmc.sharding.dask_workers import workers_for


class FitPlan(NamedTuple):
    """What an estimator's parameters ask for."""

    settings: Settings
    train: Callable[[Job, Workers], Model]


class PlainGS1MC(PredictMixin, RecommendMixin[Model], LifeCycleMixin[Model]):
    """Predicts and recommends. `GS1MC` describes the parameters."""

    def __init__(
        self,
        *,
        rank: int | None = None,
        like_at: float | Literal["mean"] | None = None,
        scale: tuple[float, float] | None = None,
        who_rated_what: bool = True,
        graded: bool = True,
        solver: Literal["variational", "map"] | type[Solver] = "variational",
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
        init: "PlainGS1MC | None" = None,
        progress: Progress | None = None,
        client: Any = None,
        checkpoint: FilePath | None = None,
        allow_unknown: bool = False,
        allow_shrink: bool = False,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            `Ratings`, a table of user, item and rating, or a sparse matrix. With `y`, two columns of ids.
        y
            The rating of each row of `X`.
        user_groups, item_groups
            A mapping or a Series from each id to its group.
        user_features, item_features
            A frame by id, of numbers, dates, embeddings, categories or lists of tags. An id that has features and
            no ratings is predicted from them. `features_` then says how each was taken.
        init
            An older model to start from. Its scale and its rule for likes carry over.
        progress
            A function that is called with each sweep.
        client
            A Dask Client, or a scheduler's address, whose workers make the passes over a store's ratings.
        checkpoint
            A folder that keeps the state after each sweep. The same call then goes on from there.
        allow_unknown
            Accept groups, features and an `init` that know none of the ids.
        allow_shrink
            Accept ratings that leave out most of the users, items or ratings of `init`.

        Returns
        -------
        self
        """
        plan = self.plan_fit(self._allows_unknown(allow_unknown))
        older = _older_model(init)
        check_flag("allow_shrink", allow_shrink)
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes each sweep, not {shown(progress)}.")
        check_is_stored(X, client)

        with workers_for(client, self.n_jobs) as workers:
            ratings = as_ratings(X, y, Request(TRIPLE) if older is None else older.conventions.request(), workers)
            conventions = self._conventions_of(ratings, older, plan.settings)
            given = {"user": (user_groups, user_features), "item": (item_groups, item_features)}
            attributes = attribute_tables(given, conventions, None, workers)
            if older is not None:
                check_overlap(older, ratings, plan.settings.allow_unknown, allow_shrink)
            job = Job(ratings, conventions, attributes, plan.settings, older, progress, checkpoint)
            self.model_ = plan.train(job, workers)
        self._has_read_store = client is None
        self._sorts_classes = y is not None
        return self

    def plan_fit(self, allow_unknown: bool) -> FitPlan:
        """Check the parameters, and say how to fit. This is for the rest of the package."""
        solver = _solver_type(self.solver)
        if self.penalty is not None and not solver.takes_penalty:
            raise InputError('penalty is for solver="map". The default solver learns its own regularisation.')
        return FitPlan(checked_settings(self, solver, allow_unknown), train)

    def _conventions_of(self, ratings: Ratings, older: Model | None, settings: Settings) -> Conventions:
        values = ratings.values
        counts = ratings.value_counts
        if older is None:
            scale = Scale.of_ratings(ratings, self.like_at, self.scale)
        else:
            scale = older.scale
            scale.check_agrees(values, counts, self.like_at, self.scale)
        scale = scale.for_training(values, counts, graded=self.graded and settings.solver.uses_grades)
        return Conventions.of(ratings, scale, None if older is None else older.conventions)


def checked_settings(estimator: PlainGS1MC, solver: type[Solver], allow_unknown: bool) -> Settings:
    """The parameters that all factor models have."""
    check_choice("who_rated_what", estimator.who_rated_what, (True, False))
    check_choice("graded", estimator.graded, (True, False))
    penalty = estimator.penalty
    if penalty is not None and not (isinstance(penalty, Real) and 1e-6 <= penalty <= 1e9):
        raise ArgumentError("penalty", f"must be a number from 1e-6 to 1e9, not {shown(penalty)}.")
    return Settings(
        solver=solver,
        rank=None if estimator.rank is None else check_whole("rank", estimator.rank, 1, MAX_RANK),
        penalty=penalty,
        who_rated_what=bool(estimator.who_rated_what),
        max_iter=solver.default_max_iter
        if estimator.max_iter is None
        else check_whole("max_iter", estimator.max_iter, 1),
        seed=check_seed(estimator.random_state),
        allow_unknown=allow_unknown,
    )


def _solver_type(solver: Any) -> type[Solver]:
    if isinstance(solver, type) and issubclass(solver, Solver):
        return solver
    check_choice("solver", solver, tuple(SOLVERS))
    return SOLVERS[solver]


def _older_model(init: Any) -> Model | None:
    if init is None:
        return None
    if not isinstance(init, PlainGS1MC):
        raise ArgumentError("init", f"must be a fitted GS1MC, not {type(init).__name__}. For a file, use fastmc.load.")
    return init.model_
