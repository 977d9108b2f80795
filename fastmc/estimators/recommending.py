"""The methods that make lists."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fastmc.data.conversion import as_ratings
from fastmc.errors import InputError, check_flag
from fastmc.estimators import parquet_parts
from fastmc.estimators.base import Fitted, ModelEstimator
from fastmc.ranking import similarity
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.factor_scorers import ScorerName, scorer_for
from fastmc.ranking.rankable import RankableModel, ids_and_rows, list_length
from fastmc.ranking.recommender import ListRequest, Recommender
from fastmc.ranking.scorer import Scorer
from fastmc.ranking.visitors import VisitorRecommender, with_visitors
from fastmc.runtime.locations import FilePath
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers
from fastmc.sharding.dask_workers import workers_for

_BYTES_A_LISTED_ITEM = 100


class RecommendMixin(ModelEstimator[Fitted]):
    """Lists the best items for users, and the items most like others."""

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        explain: bool = False,
        allow_unknown: bool = False,
    ) -> pd.DataFrame:
        """List the best unrated items for users. An unknown user gets what most people pick and like.

        Parameters
        ----------
        users
            One user, or several. By default all, or those who have their own candidates.
        n
            The length of each list. A list is shorter if too few items remain.
        by
            The score. "pick_and_like" is the chance that the user picks the item, times P(like). "like" is P(like)
            alone. A `fastmc.ranking.scorer.Scorer` ranks by a model of your own. In implicit data, each pick is a like.
        candidates
            The items to choose from: the same for all; or pairs of user and item; or a mapping from each user to
            items. In the last two forms, a user who is not named gets no list.
        exclude
            The items to leave out, in the same three forms.
        explain
            Add the column because: the item of the user's history that adds most to the score, if any adds to it.
        allow_unknown
            Accept candidates, a table of exclusions, or 100 or more users, of which the model knows none.

        Returns
        -------
        DataFrame
            A row for each item on a list: user, item, rank, score, p_like, unseen_user and unseen_item. Implicit data
            has no p_like.
        """
        with Workers(self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, explain, allow_unknown, workers)
            return _whole_frame(request, "Use recommend_batches.", workers)

    def recommend_for(
        self,
        X: Any,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        explain: bool = False,
        allow_unknown: bool = False,
    ) -> pd.DataFrame:
        """List the best items for the users of some rows, from these rows alone.

        The model is neither copied nor changed, and the time does not depend on its number of users.

        Parameters
        ----------
        X
            Each user's whole history, in any form that `fit` takes. Items that the model does not know are ignored.
        n, by, candidates, exclude, explain, allow_unknown
            As for `recommend`.

        Returns
        -------
        DataFrame
            The columns of `recommend`. A user is unseen if the model knows none of that user's items.
        """
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        n = list_length(model, n)
        with Workers(self.n_jobs) as workers:
            ratings = as_ratings(X, None, model.conventions.request(), workers)
            visiting = with_visitors(model, ratings, allow_unknown, workers)
            ids, rows = ids_and_rows(visiting.users, None, allow_unknown, workers)
            scorer = _scorer(model, by, explain, workers)
            allowed = Candidates.of(model, ids, candidates, exclude, allow_unknown, workers)
            request = VisitorRecommender(model, visiting, scorer, allowed, workers, explain).request(ids, rows, n)
            return _whole_frame(request, "Give the rows of fewer users at a time.", workers)

    def recommend_batches(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        explain: bool = False,
        allow_unknown: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """Make the lists of `recommend` in batches, which need little memory.

        Parameters
        ----------
        users, n, by, candidates, exclude, explain, allow_unknown
            As for `recommend`. They are checked at once.

        Returns
        -------
        iterator of DataFrame
            Frames of about a million rows at most.
        """
        with Workers(self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, explain, allow_unknown, workers)
        return self._frames(request)

    def recommend_to_parquet(
        self,
        folder: FilePath,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        explain: bool = False,
        client: Any = None,
        allow_unknown: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Write the rows of `recommend` as a folder of Parquet files, whole or not at all.

        Parameters
        ----------
        folder
            Where to write. It may hold parts that fastmc wrote earlier, which are replaced.
        users, n, by, candidates, exclude, explain, allow_unknown
            As for `recommend`.
        client
            A Dask Client, or a scheduler's address, whose workers write the parts.
        overwrite
            Also replace files that fastmc did not write.

        Returns
        -------
        int
            The number of rows written.
        """
        with workers_for(client, self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, explain, allow_unknown, workers)
            return parquet_parts.write_lists(request, folder, overwrite, workers)

    def similar_items(self, items: Any = None, n: int = 10, *, allow_unknown: bool = False) -> pd.DataFrame:
        """List, for each item, the other items that the same people pick and like.

        Parameters
        ----------
        items
            One item, or several. By default all.
        n
            The length of each list.
        allow_unknown
            Accept 100 or more items of which the model knows none.

        Returns
        -------
        DataFrame
            A row for each item on a list: item, similar_item, rank, score and unseen_item. Scores run from −1 to 1.
        """
        model = self.sound_model_
        n = list_length(model, n)
        with Workers(self.n_jobs) as workers:
            ids, rows = ids_and_rows(model.items, items, self._allows_unknown(allow_unknown), workers)
            _check_frame(len(rows) * n, "Ask for fewer.")
            return _joined(list(similarity.similar_items(model, ids, rows, n, workers)))

    def _request(
        self,
        users: Any,
        n: Any,
        by: ScorerName | Scorer,
        candidates: Any,
        exclude: Any,
        explain: bool,
        allow_unknown: bool,
        workers: Workers,
    ) -> ListRequest:
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        n = list_length(model, n)
        ids, rows = ids_and_rows(model.users, users, allow_unknown, workers)
        allowed = Candidates.of(model, None if users is None else ids, candidates, exclude, allow_unknown, workers)
        if users is None and allowed.users_with_own_items is not None:
            ids, rows = ids_and_rows(model.users, allowed.users_with_own_items, allow_unknown, workers)
        return Recommender(model, _scorer(model, by, explain, workers), allowed, workers, explain).request(ids, rows, n)

    def _frames(self, request: ListRequest) -> Iterator[pd.DataFrame]:
        for batch in request.batches:
            with Workers(self.n_jobs) as workers:  # not held while the caller works
                frame = request.frame(batch, workers)
            yield frame


def _scorer(model: RankableModel, by: ScorerName | Scorer, explain: bool, workers: Workers) -> Scorer:
    if check_flag("explain", explain) and by == "like":
        raise InputError('explain= (--explain) tells why an item would be picked, so it does not go with by="like".')
    return scorer_for(model, by, workers)


def _whole_frame(request: ListRequest, way_out: str, workers: Workers) -> pd.DataFrame:
    _check_frame(len(request.user_rows) * request.n, way_out)
    return _joined([request.frame(batch, workers) for batch in request.batches])


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _check_frame(n_rows: int, way_out: str) -> None:
    check_memory(_BYTES_A_LISTED_ITEM * n_rows, f"A frame of {n_rows:,} rows", way_out)
