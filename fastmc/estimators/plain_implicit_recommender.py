"""What `ImplicitRecommender` does, without scikit-learn's bases."""

from typing import Any

from typing_extensions import Self

from fastmc.clicks.click_model import ClickModel
from fastmc.clicks.click_training import fit_clicks
from fastmc.data.columns import PAIR, Request
from fastmc.data.conventions import ClickConventions
from fastmc.data.conversion import as_ratings
from fastmc.data.meaning import Meaning
from fastmc.errors import check_seed
from fastmc.estimators.base import check_is_stored
from fastmc.estimators.life_cycle import LifeCycleMixin, attribute_tables
from fastmc.estimators.recommending import RecommendMixin
from fastmc.sharding.dask_workers import workers_for


class PlainImplicitRecommender(RecommendMixin[ClickModel], LifeCycleMixin[ClickModel]):
    """Recommends from clicks. `ImplicitRecommender` describes the parameters."""

    def __init__(self, *, allow_unknown: bool = False, n_jobs: int | None = None, random_state: int | None = 0) -> None:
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
        client: Any = None,
        allow_unknown: bool = False,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            `Ratings`; a table of user and item, perhaps with a time and a count; or a sparse matrix of counts.
            The repeats of a pair count.
        y
            The count of each row of `X`.
        user_groups, item_groups
            A mapping or a Series from each id to its group.
        user_features, item_features
            A frame by id, of numbers, dates, embeddings, categories or lists of tags. An id that has features and
            no clicks is served by them. `features_` then says how each was taken.
        client
            A Dask Client, or a scheduler's address, whose workers read a store's clicks and build the model.
        allow_unknown
            Accept groups and features that know none of the ids.

        Returns
        -------
        self
        """
        allow_unknown = self._allows_unknown(allow_unknown)
        seed = check_seed(self.random_state)
        check_is_stored(X, client)
        with workers_for(client, self.n_jobs) as workers:
            clicks = as_ratings(X, y, Request(PAIR, meaning=Meaning(is_implicit=True)), workers)
            given = {"user": (user_groups, user_features), "item": (item_groups, item_features)}
            attributes = attribute_tables(given, ClickConventions.of(clicks), None, workers)
            self.model_ = fit_clicks(clicks, attributes, seed, allow_unknown, workers)
        return self
