"""The estimator."""

from dataclasses import replace
from functools import partial
from typing import Literal, cast

import pandas as pd

from fastmc._typing import KINDS, Kind
from fastmc.clustering import group_votes, paper_loop, summaries
from fastmc.clustering.choice import Basis
from fastmc.clustering.cluster_fit import Counts, fit_clusters
from fastmc.clustering.clustered_model import MAX_CLUSTERS, ClusteredModel
from fastmc.clustering.main_axes import main_axes
from fastmc.errors import InputError, check_choice, check_whole
from fastmc.estimators.gs1mc import GS1MC
from fastmc.estimators.plain_gs1mc import FitPlan, checked_settings
from fastmc.factors.solvers.map_solver import MapSolver
from fastmc.factors.solvers.variational import VariationalSolver
from fastmc.runtime.workers import Workers


class CDMC(GS1MC):
    """Cluster-developing matrix completion: a `GS1MC` that also finds groups of users and of items.

    Where there are gaps between groups, it finds those groups. Where the users differ gradually along a main
    disagreement, it cuts them into segments, and says so. Passes do not count in the grouping.

    Parameters
    ----------
    n_user_clusters, n_item_clusters
        From 1 to 200. By default the number is found from the data, up to 20. It is 1 if nothing divides them.
    by
        "opinion" groups by how people rate. "choice" groups by what they choose to rate.
    method
        "mixture", or "ssc" for the paper's loop of its own solver and subspace clustering, with hard labels.
    rank, penalty, max_iter
        As for `GS1MC`. Only method="ssc" takes a penalty. Its defaults are rank 5, penalty 3 and 30 rounds.
    like_at, scale, who_rated_what, graded, allow_unknown, n_jobs, random_state
        As for `GS1MC`.
    """

    def __init__(
        self,
        n_user_clusters: int | None = None,
        n_item_clusters: int | None = None,
        *,
        by: Basis = "opinion",
        method: Literal["mixture", "ssc"] = "mixture",
        rank: int | None = None,
        like_at: float | Literal["mean"] | None = None,
        scale: tuple[float, float] | None = None,
        who_rated_what: bool = True,
        graded: bool = True,
        penalty: float | None = None,
        max_iter: int | None = None,
        allow_unknown: bool = False,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(
            rank=rank,
            like_at=like_at,
            scale=scale,
            who_rated_what=who_rated_what,
            graded=graded,
            penalty=penalty,
            max_iter=max_iter,
            allow_unknown=allow_unknown,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.n_user_clusters = n_user_clusters
        self.n_item_clusters = n_item_clusters
        self.by = by
        self.method = method

    @property
    def user_clusters_(self) -> pd.DataFrame:
        """A frame by user id: the likeliest cluster, and its probability."""
        return summaries.membership(self._clustered, "user")

    @property
    def item_clusters_(self) -> pd.DataFrame:
        """A frame by item id: the likeliest cluster, and its probability."""
        return summaries.membership(self._clustered, "item")

    @property
    def n_user_clusters_(self) -> int:
        return len(self._clustered.clusters["user"])

    @property
    def n_item_clusters_(self) -> int:
        return len(self._clustered.clusters["item"])

    @property
    def has_real_groups_(self) -> bool:
        """Whether there are gaps between the user clusters. Otherwise they are segments, or there is only one."""
        return bool(self._clustered.clusters["user"].are_real)

    def summary(self) -> str:
        """Say what was found.

        Returns
        -------
        str
            A line for the users and a line for the items.
        """
        return summaries.summary(self._clustered)

    def cluster_sizes(self, kind: Kind = "user") -> pd.DataFrame:
        """Count the members of each cluster.

        Parameters
        ----------
        kind
            "user" or "item".

        Returns
        -------
        DataFrame
            A row for each cluster: size, share, ratings and mean_probability.
        """
        check_choice("kind", kind, KINDS)
        return summaries.cluster_sizes(self._clustered, kind)

    def typical_members(self, kind: Kind = "user", n: int = 5) -> pd.DataFrame:
        """List the members nearest to each centre, among those that have many ratings and surely belong to it.

        Parameters
        ----------
        kind
            "user" or "item".
        n
            The number of members for each cluster.

        Returns
        -------
        DataFrame
            The columns cluster, rank, user (or item), probability and ratings.
        """
        check_choice("kind", kind, KINDS)
        with Workers(self.n_jobs) as workers:
            return summaries.typical_members(self._clustered.opinions, kind, check_whole("n", n, 1), workers)

    def distinctive_items(self, n: int = 5) -> pd.DataFrame:
        """List the items that each user cluster likes most, and least, compared with all other users.

        Parameters
        ----------
        n
            The number of items at each end.

        Returns
        -------
        DataFrame
            The columns cluster, likes_it ("more" or "less"), rank, item, like_rate, others_like_rate, ratings and
            others_ratings. The rates are the observed ones. A gap that rests on few ratings ranks lower.
        """
        with Workers(self.n_jobs) as workers:
            return group_votes.distinctive_items(self._clustered, check_whole("n", n, 1), workers)

    def consensus_items(self, n: int = 5) -> pd.DataFrame:
        """List the items on which every user cluster gives the same answer.

        Parameters
        ----------
        n
            The largest number of items. An item is listed only if each cluster surely has a majority.

        Returns
        -------
        DataFrame
            The columns rank, item, consensus ("agree" or "disagree") and support, and those of `vote_shares`.
            The support is a lower bound on that answer's share in the least convinced cluster, without passes.
        """
        with Workers(self.n_jobs) as workers:
            return group_votes.consensus_items(self._clustered, check_whole("n", n, 1), workers)

    def divisive_items(self, n: int = 5) -> pd.DataFrame:
        """List the items on which the user clusters differ most. With one cluster, those that split it most evenly.

        Parameters
        ----------
        n
            The largest number of items.

        Returns
        -------
        DataFrame
            The columns rank, item and division, and those of `vote_shares`. The division is a lower bound on the
            widest gap between two clusters' shares of likes, without passes.
        """
        with Workers(self.n_jobs) as workers:
            return group_votes.divisive_items(self._clustered, check_whole("n", n, 1), workers)

    def vote_shares(self) -> pd.DataFrame:
        """Count how each user cluster has voted on each item.

        Returns
        -------
        DataFrame
            A row for each item. Cluster 0 has the shares agree_0, disagree_0 and pass_0 of its votes_0, and so on.
        """
        with Workers(self.n_jobs) as workers:
            return group_votes.vote_shares(self._clustered, workers)

    def main_axes(self, n: int = 3) -> pd.DataFrame:
        """Describe up to three axes along which the users differ, by the items that each end likes.

        Parameters
        ----------
        n
            The number of items at each end.

        Returns
        -------
        DataFrame
            The columns axis (from 1), share (of the variance), is_generosity, end ("high" or "low"), rank, item,
            like_rate and other_end_like_rate. The rates are predicted for the quarter of the users at each end.
        """
        with Workers(self.n_jobs):
            return main_axes(self._clustered.opinions, check_whole("n", n, 1))

    def like_rates(self) -> pd.DataFrame:
        """Count the share of likes from each user cluster to each item cluster.

        Returns
        -------
        DataFrame
            A row for each user cluster, and a column for each item cluster. It is NaN where there is no rating.
        """
        with Workers(self.n_jobs) as workers:
            return group_votes.like_rates(self._clustered, workers)

    def coordinates(self, kind: Kind = "user", dimensions: int = 2) -> pd.DataFrame:
        """Place the users, or the items, on a map: the principal axes of the space in which the clusters lie.

        Parameters
        ----------
        kind
            "user" or "item".
        dimensions
            1, 2 or 3.

        Returns
        -------
        DataFrame
            A row for each id: x, y and z, as far as there are dimensions.
        """
        check_choice("kind", kind, KINDS)
        dimensions = check_whole("dimensions", dimensions, 1, 3)
        with Workers(self.n_jobs) as workers:
            return summaries.coordinates(self._clustered.opinions, kind, dimensions, workers)

    def plan_fit(self, allow_unknown: bool) -> FitPlan:
        """Check the parameters, and say how to fit. This is for the rest of the package."""
        check_choice("method", self.method, ("mixture", "ssc"))
        check_choice("by", self.by, ("opinion", "choice"))
        counts = self._checked_counts()
        if self.method == "mixture":
            if self.penalty is not None:
                raise InputError('penalty is for method="ssc". The default method learns its own regularisation.')
            settings = checked_settings(self, VariationalSolver, allow_unknown)
            settings = replace(settings, needs_exact_pattern=self.by == "choice")
            return FitPlan(settings, partial(fit_clusters, by=self.by, counts=counts))
        if self.by == "choice":
            raise InputError('method="ssc" clusters by opinion. For by="choice", use the default method.')
        settings = checked_settings(self, MapSolver, allow_unknown)
        settings = replace(
            settings,
            rank=settings.rank or paper_loop.DEFAULT_RANK,
            penalty=settings.penalty or paper_loop.DEFAULT_PENALTY,
            max_iter=paper_loop.DEFAULT_ROUNDS if self.max_iter is None else settings.max_iter,
        )
        return FitPlan(settings, partial(paper_loop.fit_by_paper_loop, counts=counts))

    @property
    def _clustered(self) -> ClusteredModel:
        return cast(ClusteredModel, self.sound_model_)

    def _checked_counts(self) -> Counts:
        wanted = {"user": self.n_user_clusters, "item": self.n_item_clusters}
        return {
            kind: None if wanted[kind] is None else check_whole(f"n_{kind}_clusters", wanted[kind], 1, MAX_CLUSTERS)
            for kind in KINDS
        }
