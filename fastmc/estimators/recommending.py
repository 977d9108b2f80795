"""The methods that make lists."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fastmc.estimators import parquet_parts
from fastmc.estimators.base import FactorEstimator
from fastmc.ranking import similarity
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.factor_scorers import ScorerName, scorer_for
from fastmc.ranking.rankable import ids_and_rows, list_length
from fastmc.ranking.recommender import ListRequest, Recommender
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.dask_workers import workers_for
from fastmc.runtime.locations import FilePath
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_BYTES_A_LISTED_ITEM = 100


class RecommendMixin(FactorEstimator):
    """Lists the best items for users, and the items most like others."""

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        allow_unknown: bool = False,
    ) -> pd.DataFrame:
        """List the best unrated items for users. An unknown user gets what most people pick and like.

        Parameters
        ----------
        users
            One user, or several. By default all.
        n
            The length of each list. A list is shorter if too few items remain.
        by
            The score. "pick_and_like" is the chance that the user picks the item, times P(like). "like" is P(like)
            alone. A `fastmc.ranking.scorer.Scorer` ranks by a model of your own.
        candidates
            The items to choose from, for all users.
        exclude
            Items that nobody gets; or pairs of user and item; or a mapping from each user to items.
        allow_unknown
            Accept candidates, a table of exclusions, or 100 or more users, of which the model knows none.

        Returns
        -------
        DataFrame
            A row for each item on a list: user, item, rank, score, p_like, unseen_user and unseen_item.
        """
        with Workers(self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, allow_unknown, workers)
            _check_frame(len(request.user_rows) * request.n, "Use recommend_batches.")
            return _joined([request.frame(batch, workers) for batch in request.batches])

    def recommend_batches(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        allow_unknown: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """Make the lists of `recommend` in batches, which need little memory.

        Parameters
        ----------
        users, n, by, candidates, exclude, allow_unknown
            As for `recommend`. They are checked at once.

        Returns
        -------
        iterator of DataFrame
            Frames of about a million rows at most.
        """
        with Workers(self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, allow_unknown, workers)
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
        client: Any = None,
        allow_unknown: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Write the rows of `recommend` as a folder of Parquet files, whole or not at all.

        Parameters
        ----------
        folder
            Where to write. It may hold parts that fastmc wrote earlier, which are replaced.
        users, n, by, candidates, exclude, allow_unknown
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
            request = self._request(users, n, by, candidates, exclude, allow_unknown, workers)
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
        allow_unknown: bool,
        workers: Workers,
    ) -> ListRequest:
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        n = list_length(model, n)
        ids, rows = ids_and_rows(model.users, users, allow_unknown, workers)
        scorer = scorer_for(model, by, workers)
        allowed = Candidates.of(model, ids, candidates, exclude, allow_unknown, workers)
        return Recommender(model, scorer, allowed, workers).request(ids, rows, n)

    def _frames(self, request: ListRequest) -> Iterator[pd.DataFrame]:
        for batch in request.batches:
            with Workers(self.n_jobs) as workers:  # not held while the caller works
                frame = request.frame(batch, workers)
            yield frame


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _check_frame(n_rows: int, way_out: str) -> None:
    check_memory(_BYTES_A_LISTED_ITEM * n_rows, f"A frame of {n_rows:,} rows", way_out)
